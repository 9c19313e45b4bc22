---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
  labels:
    evenkeel.dev/generated: "true"
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: Widget
    listKind: WidgetList
    plural: widgets
    singular: widget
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
                message:
                  type: string
                tokenSecret:
                  type: string
              required:
                - message
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  format: int64
                  minimum: -9007199254740991
                  maximum: 9007199254740991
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
  name: fn-widget
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: widget
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evenkeel:function:widget
  labels:
    evenkeel.dev/function: widget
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
      - ""
    resources:
      - secrets
    verbs:
      - get
      - list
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
      - widgets
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - example.com
    resources:
      - widgets/finalizers
    verbs:
      - update
  - apiGroups:
      - example.com
    resources:
      - widgets/status
    verbs:
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: evenkeel:function:widget
  labels:
    evenkeel.dev/function: widget
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: evenkeel:function:widget
subjects:
  - kind: ServiceAccount
    name: fn-widget
    namespace: evenkeel-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evenkeel:platform:widget
  labels:
    evenkeel.dev/function: widget
rules:
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - list
      - watch
  - apiGroups:
      - example.com
    resources:
      - widgets
    verbs:
      - list
      - watch
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:function:widget
      - evenkeel:platform:widget
    resources:
      - clusterrolebindings
    verbs:
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:function:widget
      - evenkeel:platform:widget
    resources:
      - clusterroles
    verbs:
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:platform:widget
    resources:
      - clusterrolebindings
    verbs:
      - patch
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:platform:widget
    resources:
      - clusterroles
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: evenkeel:platform:widget
  labels:
    evenkeel.dev/function: widget
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: evenkeel:platform:widget
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: evenkeel-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel:platform:widget
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: widget
rules:
  - apiGroups:
      - ""
    resourceNames:
      - fn-widget
    resources:
      - serviceaccounts
    verbs:
      - delete
  - apiGroups:
      - ""
    resourceNames:
      - fn-widget
    resources:
      - serviceaccounts/token
    verbs:
      - create
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:function:widget
      - evenkeel:platform:widget
    resources:
      - rolebindings
    verbs:
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:function:widget
      - evenkeel:platform:widget
    resources:
      - roles
    verbs:
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:platform:widget
    resources:
      - rolebindings
    verbs:
      - patch
  - apiGroups:
      - rbac.authorization.k8s.io
    resourceNames:
      - evenkeel:platform:widget
    resources:
      - roles
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel:platform:widget
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: widget
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: evenkeel:platform:widget
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: evenkeel-system
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: bundle-widget-ae5a96e4c0ac567ce79d
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: widget
    evenkeel.dev/bundle: "true"
binaryData:
  part: GyEIAOR/m6s7l9NftuEU2nTcGiSKlJ0AwbaNNhr7GBwBH1drGvkbVuTyMsK4ZOHpIFRCUlUBVRjfusp6sj41QtSmyYJ9aKLxY1sOOOj2auaYxEk4w7UB/iYoXo/sUEDC4d+/7mYL0E34XB7agH3yuQt3JDAIh3mPftXUkg0lbwGZk4+H9VKcUBSgdFkuueAD0zmOj9slZq76vPqM2eatxO0NH6yKYi12Efoxd9sXNveS/RXcSuPdGjXlj6W2xG5pqpEP3eCrpUvSWQBI9ixJodH2Vclmvy5SvPdNE68EAKwJA0QY6i3xfZENNvJFFialMzCMT668ealzBUXLDt4aNPLVGvYna6kDbQfyfZmUR/70qkiuVoE6OOVZti0x8MhGUTLL5l+W/Wi9D8kn22RTGCCeorn0sjsYcIYDJ8Ygy15tRXqTGzAT629O/AOt5vHdacsNmOUh+jNQkWaSvzlq+tIq/BUORbbbZmxdSCcDc2XVAacMlJTP4m3m2qC9s31skUy76mrhkeDWxLOfPsG75JSwEnpDnhelNHgbbrDTOf8wzg0d2tjTXksVhe60ymS7F5LDrIkf3mAkv5agvYKZEsAYtJCRO4zQOUCFWX5Ibu+0cINzgVRtogeKqvyHBEhUVwEyP5lw+HlBaLuCoryH3H7lJfs9285p4H71GyNvscxOpJxqou6x5T9xf3tVnHZz2xzq0/GwSUZPR3u5m3v1ybHNnyzTn7Rs46+z2r63MWe5vl5N9Vh1t0Fjr1Vusp9ze6MtsgHap5u8sZe7ub3kD79UjAi1OFUxonW1JSuMpqrNp+oQkVFuuthHJPYeCMW91CKcqhjRuhoTisdu30dk5D0QirGn2jykGEVhFRGKI7cfIzKiD4RiRMIKE+ofSV1NCcVTu30FFPdGrPIJxX5/Kiq6VjxKeSROBHgAuz7h3DIKwurZeYZ8NOOTNjgJpWE9iX0U9kswgbikKZFCLWqwq9IttoR1mqnKx9CT2Yex9g5Dn6CnevHsanLLtfwH8beOA7Ma4o7216Z0D1yOXuFphA9w024QyzqKwyrAkQfFpGt+Ze5N7CX/NTA5JZ84j7c4mNIXJmeCd7cvdooTYnFioAM09I9jbvnmeBeq8p7F66F4xRtxSzrjN4tec+mKT/WUvwCL0nBEB3mzw/xkY1XHtaCHdnPYEh3xE3Kb+QJxLa6nqqQiT7Kh6oZ1NbADH0Sfub67dua9KmDYjq/WccDIjuqi2X/K8zNvhNmSGG7UiTTt5WyyF7Dxwdpes+t3i3QUr9ezI011XsjuqwA=
---
apiVersion: evenkeel.dev/v1
kind: ReconcileFunction
metadata:
  name: widget
  namespace: evenkeel-system
  labels:
    evenkeel.dev/function: widget
spec:
  manifest:
    format: 1
    name: widget
    for:
      apiVersion: example.com/v1
      kind: Widget
      plural: widgets
      scope: Namespaced
      changed:
        - generation
    owns:
      - apiVersion: v1
        kind: ConfigMap
        plural: configmaps
        scope: Namespaced
    reads:
      - apiVersion: v1
        kind: Secret
        plural: secrets
        scope: Namespaced
    concurrency: 16
    timeoutMs: 60000
    resyncMs: 36000000
    debounceMs: 0
    dedupeTtlMs: 3600000
    permissions: []
  bundle:
    format: 1
    digest: sha256:8c95324e1564ae6fa96e7a257c745eef93e35cd1e48ceee7ac51e7dd6d1d8c2a
    parts:
      - bundle-widget-ae5a96e4c0ac567ce79d
  env: []
  envFrom: []
  memoryMb: 256
