apiVersion: v1
kind: Namespace
metadata:
  name: guarded
  labels:
    pod-security.evenkeel.dev/enforce: baseline
    pod-security.evenkeel.dev/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
  namespace: guarded
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: guarded
spec:
  serviceAccountName: web
  containers:
    - name: web
      image: nginx
