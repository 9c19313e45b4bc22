apiVersion: examples.evenkeel.dev/v1
kind: AuthClaim
metadata:
  name: metrics
spec:
  serviceAccount: exporter
