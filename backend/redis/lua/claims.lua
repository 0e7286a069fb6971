-- A claim is the marks that one token holds, packed: due time, then identity.
local HELD, HELD_BYTES = '>dc40', 48

local function each_held(claim, visit)
  for at = 1, #claim, HELD_BYTES do
    local due, id = struct.unpack(HELD, claim, at)
    visit(due, id)
  end
end

local function drop_claim(leases_key, claims_key, token)
  redis.call('ZREM', leases_key, token)
  redis.call('HDEL', claims_key, token)
end

local function requeue_lapsed(waiting_key, leases_key, claims_key)
  for _, token in ipairs(redis.call('ZRANGE', leases_key, '-inf', now(), 'BYSCORE')) do
    each_held(redis.call('HGET', claims_key, token) or '', function(due, id)
      redis.call('ZADD', waiting_key, 'LT', due, id)
    end)
    drop_claim(leases_key, claims_key, token)
  end
end
