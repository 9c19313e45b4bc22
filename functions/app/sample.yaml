apiVersion: examples.evenkeel.dev/v1
kind: App
metadata:
  name: shop
spec:
  image: nginx:1.27
  replicas: 2
  port: 80
  env:
    GREETING: hello
    HTTP_PROXY: ''
  resources:
    requests: { cpu: 100m, memory: 64Mi }
    limits: { cpu: 1000m }
  ingress:
    host: shop.example.com
