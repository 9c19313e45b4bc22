apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  COLOUR: blue
---
apiVersion: v1
kind: Secret
metadata:
  name: credentials
stringData:
  password: change-me
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    reloader.evenkeel.dev/enabled: 'true'
spec:
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: nginx:1.27
          envFrom:
            - configMapRef: { name: settings }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  annotations:
    reloader.evenkeel.dev/enabled: 'true'
spec:
  serviceName: store
  selector:
    matchLabels: { app: store }
  template:
    metadata:
      labels: { app: store }
    spec:
      containers:
        - name: store
          image: nginx:1.27
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: credentials, key: password }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  annotations:
    reloader.evenkeel.dev/enabled: 'true'
spec:
  selector:
    matchLabels: { app: agent }
  template:
    metadata:
      labels: { app: agent }
    spec:
      containers:
        - name: agent
          image: nginx:1.27
          volumeMounts:
            - { name: config, mountPath: /etc/agent }
      volumes:
        - name: config
          projected:
            sources:
              - configMap: { name: settings }
              - secret: { name: credentials }
