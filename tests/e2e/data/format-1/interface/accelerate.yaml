compute_environment: LOCAL_MACHINE
tpu_name: my-tpu
tpu_zone: us-central2-b
commands:
- - echo one
  - echo two
