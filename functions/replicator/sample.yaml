apiVersion: v1
kind: Namespace
metadata:
  name: shared
  labels:
    replicator.evenkeel.dev/trusted: 'true'
---
apiVersion: v1
kind: Namespace
metadata:
  name: storefront
  labels:
    team: web
---
apiVersion: v1
kind: Secret
metadata:
  name: api-key
  namespace: shared
  annotations:
    replicator.evenkeel.dev/to: team=web
stringData:
  key: change-me
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: endpoints
  namespace: shared
  annotations:
    replicator.evenkeel.dev/to: team in (web, data)
data:
  search: https://search.example.com
