apiVersion: example.com/v1
kind: Widget
metadata:
  name: hello
spec:
  message: Hello, world
