apiVersion: examples.evenkeel.dev/v1
kind: RedisUser
metadata:
  name: cart
spec:
  access: ReadWrite
  keys: ['cart:*']
