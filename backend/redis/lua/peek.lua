-- KEYS: waiting, leases, claims. ARGV: seed, packed time and limit.
-- Replies with the number of marks that are due, then the earliest due times.
local through, limit = struct.unpack('>dd', ARGV[2])
requeue_lapsed(KEYS[1], KEYS[2], KEYS[3])

local reply = {redis.call('ZCOUNT', KEYS[1], '-inf', through)}
if reply[1] > 0 then
  local due = redis.call('ZRANGE', KEYS[1], '0', math.min(reply[1], limit) - 1, 'WITHSCORES')
  for i = 1, #due / 2 do
    reply[i + 1] = tonumber(due[2 * i])
  end
end
return reply
