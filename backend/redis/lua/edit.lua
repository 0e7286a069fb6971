-- KEYS: state, entries, notes, waiting sets. ARGV: seed, packed edit, notes, entries to put.
local APPLIED, CONFLICT, ABOVE_HEAD = 0, 1, 2
local state_key, entries_key, notes_key = KEYS[1], KEYS[2], KEYS[3]
local packed, notes = ARGV[2], ARGV[3]
local expect, version, head, time, gate, highest, largest, removals, marks, at =
  struct.unpack('>c8c8ddddddd', packed)

local log = load_state(redis.call('GET', state_key), state_key, entries_key)
if log.doubted == 0 and log.version == version then
  return APPLIED
elseif log.version ~= expect then
  return CONFLICT
end
log.head, log.time = math.max(log.head, head), math.max(log.time, time)
if highest > log.head then
  return ABOVE_HEAD
end
check_waiting_sets(4)

for _ = 1, removals do
  local first, last
  first, last, at = struct.unpack('>dd', packed, at)
  if first <= 1 and last >= log.head then
    redis.call('UNLINK', entries_key)
    log.largest = 0
  else
    redis.call('ZREMRANGEBYSCORE', entries_key, first, last)
  end
end
for i = 4, #ARGV do
  local seq = struct.unpack('>d', ARGV[i])
  redis.call('ZREMRANGEBYSCORE', entries_key, seq, seq)
  redis.call('ZADD', entries_key, seq, ARGV[i])
end

log.largest, log.gate, log.doubted, log.version = math.max(log.largest, largest), gate, 0, version
if gate ~= GATE_OPEN then
  log.promises = ''
end
redis.call('SET', state_key, encode_state(log))
if notes == '' then
  redis.call('DEL', notes_key)
else
  redis.call('SET', notes_key, notes)
end
add_packed_marks(packed, at, marks)
write_marks()
return APPLIED
