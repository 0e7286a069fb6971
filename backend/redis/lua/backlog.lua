-- KEYS: waiting, leases, claims. ARGV: seed, packed time.
local through = struct.unpack('>d', ARGV[2])
local count, oldest = redis.call('ZCOUNT', KEYS[1], '-inf', through), through
if count > 0 then
  oldest = tonumber(redis.call('ZRANGE', KEYS[1], '0', '0', 'WITHSCORES')[2])
end
for _, claim in ipairs(redis.call('HVALS', KEYS[3])) do
  each_held(claim, function(due)
    if due <= through then
      count, oldest = count + 1, math.min(oldest, due)
    end
  end)
end
return {count, oldest}
