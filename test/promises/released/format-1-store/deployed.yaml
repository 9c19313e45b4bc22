---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: notes.example.com
  labels:
    evenkeel.dev/generated: "true"
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: Note
    listKind: NoteList
    plural: notes
    singular: note
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                text:
                  type: string
              required:
                - text
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                    properties:
                      type:
                        type: string
                        maxLength: 316
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                        maxLength: 1024
                      message:
                        type: string
                        maxLength: 32768
                      observedGeneration:
                        type: integer
                        format: int64
                        minimum: 0
                      lastTransitionTime:
                        type: string
                        format: date-time
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
          required:
            - spec
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fn-note
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: note
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel:function:note
  namespace: default
  labels:
    evenkeel.dev/function: note
rules:
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - create
      - delete
      - get
      - list
      - patch
      - watch
  - apiGroups:
      - events.k8s.io
    resources:
      - events
    verbs:
      - create
      - get
      - patch
  - apiGroups:
      - example.com
    resources:
      - notes
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - example.com
    resources:
      - notes/finalizers
    verbs:
      - update
  - apiGroups:
      - example.com
    resources:
      - notes/status
    verbs:
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel:function:note
  namespace: default
  labels:
    evenkeel.dev/function: note
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: evenkeel:function:note
subjects:
  - kind: ServiceAccount
    name: fn-note
    namespace: evenkeel-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel:platform:note
  namespace: default
  labels:
    evenkeel.dev/function: note
rules:
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - list
      - watch
  - apiGroups:
      - example.com
    resources:
      - notes
    verbs:
      - list
      - watch
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:function:note
      - evenkeel:platform:note
    resources:
      - rolebindings
    verbs:
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:function:note
      - evenkeel:platform:note
    resources:
      - roles
    verbs:
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:platform:note
    resources:
      - rolebindings
    verbs:
      - patch
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:platform:note
    resources:
      - roles
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel:platform:note
  namespace: default
  labels:
    evenkeel.dev/function: note
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: evenkeel:platform:note
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: evenkeel-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel:platform:note
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: note
rules:
  - apiGroups:
      - ""
    resourceNames:
      - fn-note
    resources:
      - serviceaccounts
    verbs:
      - delete
  - apiGroups:
      - ""
    resourceNames:
      - fn-note
    resources:
      - serviceaccounts/token
    verbs:
      - create
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:function:note
      - evenkeel:platform:note
    resources:
      - rolebindings
    verbs:
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:function:note
      - evenkeel:platform:note
    resources:
      - roles
    verbs:
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:platform:note
    resources:
      - rolebindings
    verbs:
      - patch
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:platform:note
    resources:
      - roles
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel:platform:note
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: note
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: evenkeel:platform:note
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: evenkeel-system
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: bundle-note-bc9fc18062ba5b839a5e
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: note
    evenkeel.dev/bundle: "true"
binaryData:
  part: Gy0GAOSvNv07l9Ob7RdSiQuE7aDBlopSskk3RrDocN9+7eLOYd6IRCKlE8ut2J/dE7OIavsJaDxKoUKydpGQ6JSGbSbWjMFg+80YPS+mv9BWkFiDK1wb4H9sGmUspuAn8PWlTufgOg3/y8N13T7734MnEshBbBc6GOn4GFjcAtIuZvFmKVZKJdgWMSimCYdAkFnB2W6B+Xudqs5I/PJFtLnhlTWlG9Tz8H4x3C3YUvf3lonS7aRmUK8g9Y2Xhg38X+KvHIC/ZxNT6wKqcz6tew8VdM8BeCp3ATnhus1kT4PcpXhZhb38FVJ6St+i0MZ8AfLCSYaHZgn7L7o1BPXjcmXnb2kX0C5EZxHGXcRMcTw87pIuvOUZfHTwgv4aYhqEu4BtKH8FlvmuJLwHeBbyewjSUwFCeHimQtYVFLF+BIPBANDCZxt0TE5/4/AIO3oEKY7DmEfLqAtpCDbYczH2jz5LfWJx40vhzON5cA/Ba124JqO0QfHD0CgTwdQNMLUc8ij3geRV/QQqXOoTr4U2kWZ0skhp3AVU+UWQe8Cc7Sw9FUSBA/Zuk1/zE/h7gct7XKl0AzXwne7v92y3JLY2gMqyzLDghBSUTrtBb539bbN+T4/hUhaV6uuzcvGfOpm8Cpf6+ajK4oQF1U4l2Bqb4Cw3ZZywn22n/Oo0ysFZmWuTsVvpy7NwzDR2dr8ryq3ZJRUsggUNG4Ll6clrWRGsp7moPc5Fi+CdxU6uRbA7Kx99q3qSbBd9kt6Ifdvtp4aoSZsWKSeunHPPp41F8GbcTiIlNsFTf33oiWDhyY05L3lvVMLEJVhw9cvl+oZzwgSTTpq0/SQFW8BAwzZPSDwpYJT0liUQBFZ8nl/Wk/CZthgiuxDnZYPIWKzTHjmXNnuEqZ/yweLGhGPuGaHFcALOewQ7eMRj/kpJYguxQUMNS6r22hgmt47rzrzz/LOelGtMQCEKVriGF3zB1zHqthjDGbnG1zjhOf7Ml/Uk4fEq/ADxBEtJk+YtLOBf2EpcUsTrBscH9IvNTjY+kaP0zfTOzU3PIaz8yvYWd5WmPc0n/jiXWZnV9c9+tjh9fdbZjAk/z9a+Iy4HAw4=
---
apiVersion: evenkeel.dev/v1
kind: ReconcileFunction
metadata:
  name: note
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: note
spec:
  manifest:
    format: 1
    name: note
    for:
      apiVersion: example.com/v1
      kind: Note
      plural: notes
      scope: Namespaced
      namespaces:
        - default
    owns:
      - apiVersion: v1
        kind: ConfigMap
        plural: configmaps
        scope: Namespaced
        namespaces:
          - default
    reads: []
    concurrency: 16
    timeoutMs: 60000
    resyncMs: 36000000
    debounceMs: 0
    dedupeTtlMs: 3600000
    permissions: []
  bundle:
    format: 1
    digest: sha256:7d3a4dff5d186e33b97cb858b6502bcbca49a8c9ac5aecd343a713c68f3b2ade
    parts:
      - bundle-note-bc9fc18062ba5b839a5e
  env: []
  envFrom: []
  memoryMb: 256
