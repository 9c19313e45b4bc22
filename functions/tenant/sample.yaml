apiVersion: examples.evenkeel.dev/v1
kind: Tenant
metadata:
  name: acme
spec:
  namespaces: [dev, prod]
  budget: { cpu: 3, memory: 5Gi }
  members: [acme-developers]
  viewers: [auditors]
  allowAuthClaims: true
---
# Lets whoever has the role `edit` make claims. It leaves out `update` and `patch`, with which they could pause a claim
# or take its finalizers off, and so keep rights that have been withdrawn.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: auth-claimant
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
  - apiGroups: [examples.evenkeel.dev]
    resources: [authclaims]
    verbs: [get, list, watch, create, delete]
