-- Writers that lost a race queue up in the tail of the log's state. A place is
-- not stored: it follows from the head and the counts ahead, so the queue
-- closes up by itself when a writer leaves or changes its count.
local PROMISE, PROMISE_BYTES = '>c8ddd', 32
local LEASE = 20000
-- Each renewal costs a flush, so a waiting writer gets one only now and then.
local RENEW_AFTER = 4000
local MAX_PROMISES = 256

local function lapsed(promise)
  -- A promise from the future means that the server's clock was set back.
  return now() - promise.since >= LEASE or promise.since > now()
end

-- Returns the queue without other writers' lapsed promises, and writer's index.
local function load_promises(log, writer)
  local queue, own = {}, nil
  for at = 1, #log.promises, PROMISE_BYTES do
    local holder, count, time, since = struct.unpack(PROMISE, log.promises, at)
    local promise = {writer = holder, count = count, time = time, since = since}
    if holder == writer then
      own = #queue + 1
      queue[own] = promise
    elseif not lapsed(promise) then
      queue[#queue + 1] = promise
    end
  end
  return queue, own
end

local function store_promises(log, queue)
  local packed = {}
  for i = 1, math.min(#queue, MAX_PROMISES) do
    local promise = queue[i]
    packed[i] = struct.pack(PROMISE, promise.writer, promise.count, promise.time, promise.since)
  end
  log.promises = table.concat(packed)
end

local function release_promise(log, writer)
  local queue, own = load_promises(log, writer)
  if own then
    table.remove(queue, own)
  end
  store_promises(log, queue)
end

-- Returns nothing if the append may commit, and else the place promised to it.
local function take_turn(log, writer, after, time, count)
  local queue, own = load_promises(log, writer)
  if after == log.head and time >= log.time and (own == 1 or #queue == 0) then
    table.remove(queue, 1)
    store_promises(log, queue)
    return
  end

  -- The first in line holds up the rest, so it cannot renew.
  if own == 1 and lapsed(queue[1]) then
    table.remove(queue, 1)
    own = nil
  end
  if not own then
    own = #queue + 1
    queue[own] = {writer = writer, time = time, since = now()}
  end
  local promise = queue[own]
  if own > 1 and math.abs(now() - promise.since) >= RENEW_AFTER then
    promise.since = now()
  end

  local place = log.head
  promise.count, promise.time = count, math.max(promise.time, time, log.time)
  for i = 1, own - 1 do
    place = place + queue[i].count
    promise.time = math.max(promise.time, queue[i].time)
  end
  store_promises(log, queue)
  return place, promise.time
end
