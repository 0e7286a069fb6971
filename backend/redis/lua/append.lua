-- KEYS: each log's state, each record's dedup key, each log's entries, waiting sets.
-- ARGV: seed, packed appends, each record's entry.
local FAILED, COMMITTED, DOUBTED, CLOSED, DUPLICATE, MOVED = 0, 1, 2, 3, 4, 5
local SEEN = '>dd'
local packed = ARGV[2]
local logs, window_seconds, dedup_seconds, at = struct.unpack('>ddd', packed)
local window = window_seconds * 1000000
dedup_seconds = tostring(dedup_seconds)
local records = #ARGV - 2

local function get_all(count)
  local values = redis.call('MGET', unpack(KEYS, 1, math.min(count, CHUNK)))
  for first = CHUNK + 1, count, CHUNK do
    for i, value in ipairs(redis.call('MGET', unpack(KEYS, first, math.min(first + CHUNK - 1, count)))) do
      values[first + i - 1] = value
    end
  end
  return values
end

local found = get_all(logs + records)
check_waiting_sets(2 * logs + records + 1)

-- Here and below, skip is the number of records in the appends before this one.
local function find_duplicates(skip, count, time)
  local reply
  for i = 1, count do
    local seen = found[logs + skip + i]
    if seen then
      local seq, committed = struct.unpack(SEEN, seen)
      if committed > time - window then
        reply = reply or {DUPLICATE}
        reply[#reply + 1] = i - 1
        reply[#reply + 1] = seq
      end
    end
  end
  return reply
end

local function write_records(entries_key, skip, count, after, time)
  if count == 1 then
    redis.call('ZADD', entries_key, after + 1, ARGV[3 + skip])
  else
    local items = {}
    for i = 1, count do
      items[2 * i - 1], items[2 * i] = after + i, ARGV[2 + skip + i]
    end
    call_chunked(items, 2 * count, 'ZADD', entries_key)
  end
  for i = 1, count do
    redis.call('SET', KEYS[logs + skip + i], struct.pack(SEEN, after + i, time), 'EX', dedup_seconds)
  end
end

local states, changed = {}, 0

local function append(index, skip, writer, after, time, count, largest)
  local state_key, entries_key = KEYS[index], KEYS[logs + records + index]
  local log = load_state(found[index], state_key, entries_key)
  if log.doubted == 1 then
    return DOUBTED
  elseif log.gate ~= GATE_OPEN then
    return CLOSED
  end

  local promises = log.promises
  local refusal = find_duplicates(skip, count, time)
  if refusal then
    release_promise(log, writer)
  elseif promises ~= '' or after ~= log.head or time < log.time then
    local place, place_time = take_turn(log, writer, after, time, count)
    refusal = place and {MOVED, place, place_time, log.head}
  end

  if not refusal then
    write_records(entries_key, skip, count, after, time)
    log.head, log.time = after + count, time
    if largest > log.largest then
      log.largest = largest
    end
  elseif log.promises == promises then
    return refusal
  end
  states[changed + 1], states[changed + 2] = state_key, encode_state(log)
  changed = changed + 2
  return refusal or COMMITTED
end

local replies, skip = {}, 0
for index = 1, logs do
  local writer, after, time, count, largest, marks, marks_at = struct.unpack('>c8ddddd', packed, at)
  -- One damaged log must not leave the logs before it with entries but no head.
  local ok, reply = pcall(append, index, skip, writer, after, time, count, largest)
  if not ok then
    reply = {FAILED, type(reply) == 'table' and reply.err or reply}
  elseif reply == COMMITTED then
    add_packed_marks(packed, marks_at, marks)
  end
  replies[index] = reply
  skip, at = skip + count, marks_at + marks * MARK_BYTES
end
call_chunked(states, changed, 'MSET')
write_marks()
return replies
