-- KEYS: leases and claims of each queue with done marks, waiting sets.
-- ARGV: seed, packed token and marks. A done mark points at its queue's leases.
local packed = ARGV[2]
local token, next_count, done_count, at = struct.unpack('>c8dd', packed)
add_packed_marks(packed, at, next_count)
write_marks()
at = at + next_count * MARK_BYTES

local done = {}
for i = 0, done_count - 1 do
  local index, _, id = struct.unpack(MARK, packed, at + i * MARK_BYTES)
  done[index] = done[index] or {}
  done[index][id] = true
end

for index, ids in pairs(done) do
  local leases_key, claims_key = KEYS[index], KEYS[index + 1]
  local deadline = redis.call('ZSCORE', leases_key, token)
  if deadline and tonumber(deadline) > now() then
    local left = {}
    each_held(redis.call('HGET', claims_key, token) or '', function(due, id)
      if not ids[id] then
        left[#left + 1] = struct.pack(HELD, due, id)
      end
    end)
    if #left == 0 then
      drop_claim(leases_key, claims_key, token)
    else
      redis.call('HSET', claims_key, token, table.concat(left))
    end
  end
end
return 0
