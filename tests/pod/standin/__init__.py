"""A stand-in TPU pod: real sshd workers and a mock API, in private namespaces.

launch      the command line; enters the namespaces
privilege   where the right to do that comes from
supervisor  process 1: answers requests until the command ends
resources   nodes and queued resources
service     how those are admitted, made and deleted
cloud       what tests stage and inspect there
formats     those resources as JSON
calls       the API's answer to each call
group       a managed instance group, and what tests stage there
compute     Compute Engine's answers about it
vms         single VMs and plain ssh hosts
vm_calls    Compute Engine's answers about those VMs
compute_formats  what both kinds of answer share
project     the ssh keys that hold on every machine
metadata_server  what a worker or a VM can learn of itself, and its token
gcloud_setup  what sends gcloud to the mock
access      who is calling, and what each may do
storage     buckets, and what tests stage there
storage_calls  Cloud Storage's answers about them
api         those answers over HTTP, for gcloud
machine     a set of namespaces in which programs can be started
client      the machine that stands for the user's computer
worker      a machine with an sshd, and its faults
rootfs      what a worker's filesystem is made of
disk        a worker's /tmp and /var/tmp, which can fill up
plan        what was asked for
accounts    passwd, group, sudoers and hosts
wire        messages on the control socket
names       names and addresses
keys        ssh keys
linux       system calls that Python lacks
"""
