takenAt: 1798328582681
keys:
  "{p:log:note-a9a937762460}":
    stream:
      1798328582456-0:
        batch: '{"term":"466d60ac-546c-4e9f-b0cd-16a703cdcb8f","sequence":1,"events":[{"type":"put","object":{"apiVersion":"example.com/v1","kind":"Note","metadata":{"creationTimestamp":"2026-12-26T23:43:01Z","generation":1,"name":"unseen","namespace":"default","resourceVersion":"231","uid":"40620af0-7d15-44d0-abee-a7b567d6e2ce"},"spec":{"text":"in the log"}}}],"receivedAt":1798328582452,"checkpoint":"231"}'
  "{p:queue:note}:runs:15":
    hash:
      deid: '"default/edited"'
      delay: "0"
      data: '"default/edited"'
      priority: "0"
      name: fresh
      opts: '{"de":{"id":"\"default\/edited\"","keepLastIfActive":true},"attempts":0}'
      timestamp: "1798328579861"
  '{p:queue:note}:runs:de:"default/edited"':
    string: "15"
  "{p:queue:note}:runs:events":
    stream:
      1798328579867-0:
        event: added
        jobId: "15"
        name: fresh
      1798328579867-1:
        event: waiting
        jobId: "15"
  "{p:queue:note}:runs:id":
    string: "15"
  "{p:queue:note}:runs:marker":
    zset:
      "0": "0"
  "{p:queue:note}:runs:meta":
    hash:
      opts.maxLenEvents: "100"
  "{p:queue:note}:runs:nudge":
    zset:
      "0": "0"
  "{p:queue:note}:runs:timers":
    zset:
      '"default/failing"': "1798328580967905"
      '"default/timed"': "1798332176525032"
  "{p:queue:note}:runs:wait":
    list:
      - "15"
  "{p:store}":
    hash:
      format: "1"
      server: 525e95e85d86c19846dad8f6eba8679d45d41553
      epoch: 348e8b74-6d14-46d9-8a1a-118777b8b694
      version: d7023561-d7f7-4aa3-9775-1c155f159c27
      beats: "12"
      cluster: 323a3f91-90ac-4895-965e-6dbf57a7bffe
  "{p:store}:current":
    hash:
      note: 34e59a04-5b7c-418f-b49a-97e212853b71
  "{p:store}:expiry":
    zset:
      vm-0e77793c: "0"
  "{p:store}:f:note:causes":
    hash:
      default/edited: '{"reason":"changed","name":"default/edited","version":"230","at":1798328579813,"kind":"Note"}'
  "{p:store}:f:note:failing":
    hash:
      default/failing: '{"failures":9,"message":"told to fail","at":1798328578417}'
  "{p:store}:f:note:reads":
    zset:
      "default/edited\0configmap-464ac01300d5\04d50ddbee0||owner:ce0f7a68-6c9d-496a-9a2a-7bd7a5992cb9": "0"
      "default/failing\0configmap-464ac01300d5\04d50ddbee0||owner:b026114c-e5d8-4ce0-b0d4-c3b08bbec8a7": "0"
      "default/one\0configmap-464ac01300d5\04d50ddbee0||owner:c141c6e4-85d3-4447-9cac-24ff047f6437": "0"
      "default/timed\0configmap-464ac01300d5\04d50ddbee0||owner:b78d1ae8-0bf7-4c45-8c6b-43f62cdfe679": "0"
      "default/two\0configmap-464ac01300d5\04d50ddbee0||owner:d923bfce-4274-4a3d-a2ec-1b30affcb7c2": "0"
  "{p:store}:f:note:states":
    hash:
      default/failing: '{"failures":9,"marks":{},"nextAt":1798328580966,"history":[{"at":1798328578415,"handler":"reconcile","causes":[{"reason":"retry","at":1798328578415}],"resourceVersion":"222","outcome":"error","error":"told to fail","durationMs":2,"writes":[]},{"at":1798328577365,"handler":"reconcile","causes":[{"reason":"retry","at":1798328577365}],"resourceVersion":"222","outcome":"error","error":"told to fail","durationMs":2,"writes":[]},{"at":1798328576975,"handler":"reconcile","causes":[{"reason":"retry","at":1798328576975}],"resourceVersion":"222","outcome":"error","error":"told to fail","durationMs":1,"writes":[]},{"at":1798328576793,"handler":"reconcile","causes":[{"reason":"retry","at":1798328576793}],"resourceVersion":"222","outcome":"error","error":"told to fail","durationMs":2,"writes":[]},{"at":1798328576664,"handler":"reconcile","causes":[{"reason":"retry","at":1798328576664}],"resourceVersion":"222","outcome":"error","error":"told to fail","durationMs":2,"writes":[]}]}'
      default/one: '{"failures":0,"marks":{"ConfigMap":"226"},"echoes":["226"],"spared":["226 default/one"],"history":[{"at":1798328575916,"handler":"reconcile","causes":[{"reason":"created","name":"default/one","version":"218","at":1798328575851,"kind":"Note"}],"resourceVersion":"218","outcome":"success","durationMs":597,"writes":["apply ConfigMap default/one"]}]}'
      default/timed: '{"failures":0,"marks":{"ConfigMap":"228"},"echoes":["228"],"spared":["228 default/timed"],"nextAt":1798332176519,"history":[{"at":1798328575922,"handler":"reconcile","causes":[{"reason":"created","name":"default/timed","version":"221","at":1798328575851,"kind":"Note"}],"resourceVersion":"221","outcome":"requeue","durationMs":597,"writes":["apply ConfigMap default/timed"]}]}'
      default/edited: '{"failures":0,"marks":{"ConfigMap":"225"},"echoes":["225"],"spared":["225 default/edited"],"history":[{"at":1798328575895,"handler":"reconcile","causes":[{"reason":"created","name":"default/edited","version":"220","at":1798328575851,"kind":"Note"}],"resourceVersion":"220","outcome":"success","durationMs":604,"writes":["apply ConfigMap default/edited"]}]}'
      default/two: '{"failures":0,"marks":{"ConfigMap":"227"},"echoes":["227"],"spared":["227 default/two"],"history":[{"at":1798328575922,"handler":"reconcile","causes":[{"reason":"created","name":"default/two","version":"219","at":1798328575851,"kind":"Note"}],"resourceVersion":"219","outcome":"success","durationMs":591,"writes":["apply ConfigMap default/two"]}]}'
  "{p:store}:functions":
    set:
      - note
  "{p:store}:registry":
    hash:
      note: '{"manifest":{"format":1,"name":"note","for":{"apiVersion":"example.com/v1","kind":"Note","plural":"notes","scope":"Namespaced","namespaces":["default"]},"owns":[{"apiVersion":"v1","kind":"ConfigMap","plural":"configmaps","scope":"Namespaced","namespaces":["default"]}],"reads":[],"concurrency":16,"timeoutMs":60000,"resyncMs":36000000,"debounceMs":0,"dedupeTtlMs":3600000,"permissions":[]},"revision":"c190ac7dff3c","activation":"34e59a04-5b7c-418f-b49a-97e212853b71"}'
  "{p:store}:replicas":
    hash:
      vm-0e77793c: '{"id":"vm-0e77793c","roles":[],"offers":{}}'
  "{p:store}:reports":
    hash:
      vm-0e77793c: '{"host":"vm","pid":8619,"startedAt":1798328582392,"sources":{"note-a9a937762460":{"state":"live","lastContact":1798328582443,"since":1798328582449},"configmap-464ac01300d5":{"state":"live","lastContact":1798328582455,"since":1798328582457}},"functions":{}}'
  "{p:store}:s:configmap-464ac01300d5:dependents":
    zset:
      "4d50ddbee0||owner:b026114c-e5d8-4ce0-b0d4-c3b08bbec8a7\0note\0default/failing": "0"
      "4d50ddbee0||owner:b78d1ae8-0bf7-4c45-8c6b-43f62cdfe679\0note\0default/timed": "0"
      "4d50ddbee0||owner:c141c6e4-85d3-4447-9cac-24ff047f6437\0note\0default/one": "0"
      "4d50ddbee0||owner:ce0f7a68-6c9d-496a-9a2a-7bd7a5992cb9\0note\0default/edited": "0"
      "4d50ddbee0||owner:d923bfce-4274-4a3d-a2ec-1b30affcb7c2\0note\0default/two": "0"
  "{p:store}:s:configmap-464ac01300d5:digests":
    hash:
      default/one: '{"uid":"e05514e8-cca9-4332-98d9-7a3ac35f3815","resourceVersion":"226","sync":"b1feee12.1","seenAt":1798328576521,"tags":["all","owner:c141c6e4-85d3-4447-9cac-24ff047f6437"],"views":{"4d50ddbee0":"226"}}'
      default/timed: '{"uid":"95b6a210-7c86-4c96-96cc-77dca5caf0ef","resourceVersion":"228","sync":"b1feee12.1","seenAt":1798328576533,"tags":["all","owner:b78d1ae8-0bf7-4c45-8c6b-43f62cdfe679"],"views":{"4d50ddbee0":"228"}}'
      default/two: '{"uid":"c4d03560-7028-4c38-a83e-b1209aa76596","resourceVersion":"227","sync":"b1feee12.1","seenAt":1798328576527,"tags":["all","owner:d923bfce-4274-4a3d-a2ec-1b30affcb7c2"],"views":{"4d50ddbee0":"227"}}'
      default/edited: '{"uid":"910dd65c-1c90-4172-a876-1be90464dc51","resourceVersion":"225","sync":"b1feee12.1","seenAt":1798328576503,"tags":["all","owner:ce0f7a68-6c9d-496a-9a2a-7bd7a5992cb9"],"views":{"4d50ddbee0":"225"}}'
  "{p:store}:s:configmap-464ac01300d5:objects":
    hash:
      default/one: '{"object":{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"one","namespace":"default","uid":"e05514e8-cca9-4332-98d9-7a3ac35f3815","resourceVersion":"226","creationTimestamp":"2026-12-26T23:42:56Z","ownerReferences":[{"apiVersion":"example.com/v1","kind":"Note","name":"one","uid":"c141c6e4-85d3-4447-9cac-24ff047f6437","controller":true,"blockOwnerDeletion":true}]},"data":{"text":"first"}},"applied":{"evenkeel/note":{"f:data":{"f:text":{}},"f:metadata":{"f:ownerReferences":{"k:{\"uid\":\"c141c6e4-85d3-4447-9cac-24ff047f6437\"}":{}}}}}}'
      default/timed: '{"object":{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"timed","namespace":"default","uid":"95b6a210-7c86-4c96-96cc-77dca5caf0ef","resourceVersion":"228","creationTimestamp":"2026-12-26T23:42:56Z","ownerReferences":[{"apiVersion":"example.com/v1","kind":"Note","name":"timed","uid":"b78d1ae8-0bf7-4c45-8c6b-43f62cdfe679","controller":true,"blockOwnerDeletion":true}]},"data":{"text":"again"}},"applied":{"evenkeel/note":{"f:data":{"f:text":{}},"f:metadata":{"f:ownerReferences":{"k:{\"uid\":\"b78d1ae8-0bf7-4c45-8c6b-43f62cdfe679\"}":{}}}}}}'
      default/two: '{"object":{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"two","namespace":"default","uid":"c4d03560-7028-4c38-a83e-b1209aa76596","resourceVersion":"227","creationTimestamp":"2026-12-26T23:42:56Z","ownerReferences":[{"apiVersion":"example.com/v1","kind":"Note","name":"two","uid":"d923bfce-4274-4a3d-a2ec-1b30affcb7c2","controller":true,"blockOwnerDeletion":true}]},"data":{"text":"żółć"}},"applied":{"evenkeel/note":{"f:data":{"f:text":{}},"f:metadata":{"f:ownerReferences":{"k:{\"uid\":\"d923bfce-4274-4a3d-a2ec-1b30affcb7c2\"}":{}}}}}}'
      default/edited: '{"object":{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"edited","namespace":"default","uid":"910dd65c-1c90-4172-a876-1be90464dc51","resourceVersion":"225","creationTimestamp":"2026-12-26T23:42:56Z","ownerReferences":[{"apiVersion":"example.com/v1","kind":"Note","name":"edited","uid":"ce0f7a68-6c9d-496a-9a2a-7bd7a5992cb9","controller":true,"blockOwnerDeletion":true}]},"data":{"text":"before"}},"applied":{"evenkeel/note":{"f:data":{"f:text":{}},"f:metadata":{"f:ownerReferences":{"k:{\"uid\":\"ce0f7a68-6c9d-496a-9a2a-7bd7a5992cb9\"}":{}}}}}}'
  "{p:store}:s:configmap-464ac01300d5:state":
    hash:
      term: '"60eed871-75b5-49f7-bbc8-71b7a02673b6"'
      sequence: "0"
      views: '["4d50ddbee0"]'
      stamp: '"3c74d26a-241a-4582-8b54-b001c3a0b613"'
      passes: "{}"
      sync: '"b1feee12.1"'
      checkpoint: '"228"'
      relist: "false"
      syncedAt: "1798328575864"
  "{p:store}:s:configmap-464ac01300d5:tags":
    zset:
      "all\0default/edited": "0"
      "all\0default/one": "0"
      "all\0default/timed": "0"
      "all\0default/two": "0"
      "owner:b78d1ae8-0bf7-4c45-8c6b-43f62cdfe679\0default/timed": "0"
      "owner:c141c6e4-85d3-4447-9cac-24ff047f6437\0default/one": "0"
      "owner:ce0f7a68-6c9d-496a-9a2a-7bd7a5992cb9\0default/edited": "0"
      "owner:d923bfce-4274-4a3d-a2ec-1b30affcb7c2\0default/two": "0"
  "{p:store}:s:note-a9a937762460:digests":
    hash:
      default/failing: '{"uid":"b026114c-e5d8-4ce0-b0d4-c3b08bbec8a7","resourceVersion":"222","sync":"8f86ca51.1","seenAt":1798328575861,"tags":["all"],"views":{"4d50ddbee0":"222"}}'
      default/one: '{"uid":"c141c6e4-85d3-4447-9cac-24ff047f6437","resourceVersion":"218","sync":"8f86ca51.1","seenAt":1798328575861,"tags":["all"],"views":{"4d50ddbee0":"218"}}'
      default/timed: '{"uid":"b78d1ae8-0bf7-4c45-8c6b-43f62cdfe679","resourceVersion":"221","sync":"8f86ca51.1","seenAt":1798328575861,"tags":["all"],"views":{"4d50ddbee0":"221"}}'
      default/two: '{"uid":"d923bfce-4274-4a3d-a2ec-1b30affcb7c2","resourceVersion":"219","sync":"8f86ca51.1","seenAt":1798328575861,"tags":["all"],"views":{"4d50ddbee0":"219"}}'
      default/edited: '{"uid":"ce0f7a68-6c9d-496a-9a2a-7bd7a5992cb9","resourceVersion":"230","sync":"8f86ca51.1","seenAt":1798328579833,"tags":["all"],"views":{"4d50ddbee0":"230"}}'
  "{p:store}:s:note-a9a937762460:objects":
    hash:
      default/failing: '{"object":{"apiVersion":"example.com/v1","kind":"Note","metadata":{"creationTimestamp":"2026-12-26T23:42:55Z","generation":1,"name":"failing","namespace":"default","resourceVersion":"222","uid":"b026114c-e5d8-4ce0-b0d4-c3b08bbec8a7"},"spec":{"text":"fail"}}}'
      default/one: '{"object":{"apiVersion":"example.com/v1","kind":"Note","metadata":{"creationTimestamp":"2026-12-26T23:42:55Z","generation":1,"name":"one","namespace":"default","resourceVersion":"218","uid":"c141c6e4-85d3-4447-9cac-24ff047f6437"},"spec":{"text":"first"}}}'
      default/timed: '{"object":{"apiVersion":"example.com/v1","kind":"Note","metadata":{"creationTimestamp":"2026-12-26T23:42:55Z","generation":1,"name":"timed","namespace":"default","resourceVersion":"221","uid":"b78d1ae8-0bf7-4c45-8c6b-43f62cdfe679"},"spec":{"text":"again"}}}'
      default/two: '{"object":{"apiVersion":"example.com/v1","kind":"Note","metadata":{"creationTimestamp":"2026-12-26T23:42:55Z","generation":1,"name":"two","namespace":"default","resourceVersion":"219","uid":"d923bfce-4274-4a3d-a2ec-1b30affcb7c2"},"spec":{"text":"żółć"}}}'
      default/edited: '{"object":{"apiVersion":"example.com/v1","kind":"Note","metadata":{"creationTimestamp":"2026-12-26T23:42:55Z","generation":2,"name":"edited","namespace":"default","resourceVersion":"230","uid":"ce0f7a68-6c9d-496a-9a2a-7bd7a5992cb9"},"spec":{"text":"after"}}}'
  "{p:store}:s:note-a9a937762460:state":
    hash:
      term: '"466d60ac-546c-4e9f-b0cd-16a703cdcb8f"'
      sequence: "0"
      views: '["4d50ddbee0"]'
      stamp: '"7928aa72-b83f-44d6-ace9-f40a08398e1a"'
      passes: '{"34e59a04-5b7c-418f-b49a-97e212853b71":1798328575865}'
      sync: '"8f86ca51.1"'
      checkpoint: '"230"'
      relist: "false"
      syncedAt: "1798328575865"
  "{p:store}:s:note-a9a937762460:tags":
    zset:
      "all\0default/edited": "0"
      "all\0default/failing": "0"
      "all\0default/one": "0"
      "all\0default/timed": "0"
      "all\0default/two": "0"
  "{p:store}:sources":
    set:
      - configmap-464ac01300d5
      - note-a9a937762460
