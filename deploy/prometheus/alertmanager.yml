# An example: put your own mail server and addresses in, or any other kind of receiver.
global:
  smtp_smarthost: mail.example.com:587
  smtp_from: hccp@example.com

route:
  receiver: service
  group_by: [alertname, job]
  routes:
    - matchers: [audience="plant"]
      receiver: control-room
      group_by: [job, incident]
      group_wait: 0s
      repeat_interval: 1h
    - matchers: [audience="model"]
      receiver: model-owner
      repeat_interval: 24h
    # The control room must know when nobody is watching the plant.
    - matchers: [alertname="HccpNoMembers"]
      receiver: control-room
      continue: true
    - matchers: [audience="service"]
      receiver: service

inhibit_rules:
  - source_matchers: [alertname="HccpNoMembers"]
    target_matchers: ['alertname=~"HccpMemberDown|HccpLag|HccpNoSamples"']
    equal: [job]
  - source_matchers: [alertname="HccpErrorAboveEpsilon"]
    target_matchers: [alertname="HccpClassErrorAboveEpsilon"]
    equal: [job]

receivers:
  - name: control-room
    email_configs: [{to: control-room@example.com, send_resolved: true}]
  - name: model-owner
    email_configs: [{to: process-engineering@example.com}]
  - name: service
    email_configs: [{to: platform@example.com, send_resolved: true}]
