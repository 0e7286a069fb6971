local STATE, STATE_BYTES = '>dddBBc8c16', 50
local GATE_OPEN = 0
local READ_BUDGET = 4194304
-- Reading a log that nobody goes on to write must not take memory for good.
local UNKNOWN_LOG_SECONDS = '3600'

local function encode_state(log)
  return struct.pack(STATE, log.head, log.time, log.largest, log.gate, log.doubted, log.version, incarnation)
    .. log.promises
end

local function doubt(log, state_key, ...)
  log.doubted, log.version, log.promises = 1, random_id(state_key), ''
  redis.call('SET', state_key, encode_state(log), ...)
  return log
end

-- Decodes a log's state, and doubts it unless this incarnation wrote it.
local function load_state(raw, state_key, entries_key)
  if not raw or #raw < STATE_BYTES then
    local log = {head = 0, time = 0, largest = 0, gate = GATE_OPEN}
    -- Eviction can take the state and leave the entries, whose seqs stay taken.
    local last = redis.call('ZRANGE', entries_key, '-1', '-1')[1]
    if last then
      log.head, log.largest = struct.unpack('>d', last), READ_BUDGET
    end
    return doubt(log, state_key, 'EX', UNKNOWN_LOG_SECONDS)
  end
  local head, time, largest, gate, doubted, version, stamp = struct.unpack(STATE, raw)
  local log = {
    head = head, time = time, largest = largest, gate = gate, doubted = doubted, version = version,
    promises = #raw > STATE_BYTES and string.sub(raw, STATE_BYTES + 1) or '',
  }
  if stamp ~= incarnation then
    return doubt(log, state_key, 'KEEPTTL')
  end
  return log
end
