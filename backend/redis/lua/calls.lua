-- Lua's unpack fails near 8,000 values. Even, so that pairs stay together.
local CHUNK = 4000

-- Runs a command with items[1..count] after its key and option, if it has them.
local function call_chunked(items, count, command, key, option)
  for first = 1, count, CHUNK do
    local last = math.min(first + CHUNK - 1, count)
    if not key then
      redis.call(command, unpack(items, first, last))
    elseif not option then
      redis.call(command, key, unpack(items, first, last))
    else
      redis.call(command, key, option, unpack(items, first, last))
    end
  end
end

local clock
-- The server's time in microseconds, the same throughout a script.
local function now()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] * 1000000 + time[2]
  end
  return clock
end
