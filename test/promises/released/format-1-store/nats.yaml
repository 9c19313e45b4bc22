- config:
    name: p_3f820cabba2389e3575f
    description: Evenkeel batches of configmap-464ac01300d5
    subjects:
      - p.log.3f820cabba2389e3575f
    retention: workqueue
    max_consumers: -1
    max_msgs: 1024
    max_bytes: -1
    max_age: 3600000000000
    max_msgs_per_subject: -1
    max_msg_size: -1
    discard: old
    storage: file
    num_replicas: 1
    duplicate_window: 120000000000
    allow_direct: false
    mirror_direct: false
    sealed: false
    deny_delete: false
    deny_purge: false
    allow_rollup_hdrs: false
  messages: []
- config:
    name: p_580a4575ad07aff4f0b9
    description: Evenkeel batches of note-a9a937762460
    subjects:
      - p.log.580a4575ad07aff4f0b9
    retention: workqueue
    max_consumers: -1
    max_msgs: 1024
    max_bytes: -1
    max_age: 3600000000000
    max_msgs_per_subject: -1
    max_msg_size: -1
    discard: old
    storage: file
    num_replicas: 1
    duplicate_window: 120000000000
    allow_direct: false
    mirror_direct: false
    sealed: false
    deny_delete: false
    deny_purge: false
    allow_rollup_hdrs: false
  messages:
    - subject: p.log.580a4575ad07aff4f0b9
      data: '{"term":"339cf860-707e-49ac-b547-eb751d890e43","sequence":1,"events":[{"type":"put","object":{"apiVersion":"example.com/v1","kind":"Note","metadata":{"creationTimestamp":"2026-12-26T23:43:01Z","generation":1,"name":"unseen","namespace":"default","resourceVersion":"231","uid":"40620af0-7d15-44d0-abee-a7b567d6e2ce"},"spec":{"text":"in the log"}}}],"receivedAt":1798328581203,"checkpoint":"231"}'
