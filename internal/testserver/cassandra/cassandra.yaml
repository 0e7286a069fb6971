# Settings common to every node. Addresses, ports and tokens are appended for each one.
# Nothing here may change what a CQL statement means or which limits it meets.
cluster_name: lethe-test
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
num_tokens: 1
auto_bootstrap: false
commitlog_sync: periodic
commitlog_sync_period: 10s
commitlog_total_space: 1024MiB

# Tests create and drop tables all the time.
auto_snapshot: false
memtable_allocation_type: unslabbed_heap_buffers

# The default provider is a native library that the Maven artifact lacks.
crypto_provider:
  - class_name: org.apache.cassandra.security.JREProvider

# A busy machine should make a test slow, not fail it.
read_request_timeout: 10s
write_request_timeout: 10s
range_request_timeout: 20s
request_timeout: 20s
native_transport_timeout: 20s
phi_convict_threshold: 12
