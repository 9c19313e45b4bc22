apiVersion: examples.evenkeel.dev/v1
kind: Backup
metadata:
  name: nightly
spec:
  run: first
  targets:
    - name: orders
      env: { DATABASE: orders }
    - name: users
      env: { DATABASE: accounts }
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: dump
              image: busybox:1.37
              command: [sh, -c, 'echo "backing $DATABASE up as $BACKUP_TARGET"']
              resources:
                limits: { cpu: 100m, memory: 32Mi }
