-- KEYS: each log's state, entries and notes. ARGV: seed, packed reads.
local SEQ_BYTES = 8

local function read_entries(key, log, first, last, limit, reverse)
  local entries, count, bytes = nil, 0, 0
  while first <= last do
    -- Never load much more than the budget, even if all entries are the largest.
    local want = math.min(limit - count, math.ceil((READ_BUDGET - bytes) / math.max(log.largest, 1)))
    local batch
    if reverse then
      batch = redis.call('ZRANGE', key, last, first, 'BYSCORE', 'REV', 'LIMIT', '0', want)
    else
      batch = redis.call('ZRANGE', key, first, last, 'BYSCORE', 'LIMIT', '0', want)
    end
    local got = #batch
    if entries then
      for i = 1, got do
        entries[count + i] = batch[i]
      end
    else
      entries = batch
    end
    count = count + got
    if got < want or count == limit then
      break
    end
    for i = 1, got do
      bytes = bytes + #batch[i] - SEQ_BYTES
    end
    if bytes >= READ_BUDGET then
      break
    end
    local seq = struct.unpack('>d', batch[got])
    if reverse then
      last = seq - 1
    else
      first = seq + 1
    end
  end
  return entries
end

local replies, at = {}, 1
for k = 1, #KEYS, 3 do
  local first, last, limit, reverse
  first, last, limit, reverse, at = struct.unpack('>dddd', ARGV[2], at)
  local found = redis.call('MGET', KEYS[k], KEYS[k + 2])
  local log = load_state(found[1], KEYS[k], KEYS[k + 1])
  local entries = limit > 0 and read_entries(KEYS[k + 1], log, first, last, limit, reverse == 1)
  replies[#replies + 1] = {log.head, log.time, log.gate, log.doubted, log.version, found[2] or '', entries or {}}
end
return replies
