-- KEYS: waiting, leases, claims. ARGV: seed, packed claim.
local token, through, limit, lease = struct.unpack('>c8ddd', ARGV[2])
requeue_lapsed(KEYS[1], KEYS[2], KEYS[3])

local claim = redis.call('HGET', KEYS[3], token)
if claim then
  return claim
end
local due = redis.call('ZRANGE', KEYS[1], '-inf', through, 'BYSCORE', 'LIMIT', '0', limit, 'WITHSCORES')
if #due == 0 then
  return ''
end
local held = {}
for i = 1, #due / 2 do
  held[i] = struct.pack(HELD, tonumber(due[2 * i]), due[2 * i - 1])
end
claim = table.concat(held)
redis.call('HSET', KEYS[3], token, claim)
redis.call('ZADD', KEYS[2], now() + lease, token)
redis.call('ZREMRANGEBYRANK', KEYS[1], '0', #held - 1)
return claim
