# Once deleted, this namespace is stuck: nothing removes the ConfigMap's finalizer.
apiVersion: v1
kind: Namespace
metadata:
  name: stuck
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ledger
  namespace: stuck
  finalizers: [example.com/archive]
