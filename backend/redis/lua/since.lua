-- ARGV: seed, packed position.
local known_era, known_index = struct.unpack('>c8d', ARGV[2])
local unseen = index - known_index
local intact = known_era == era and unseen >= 0 and unseen <= redis.call('LLEN', notices_key)
local notices = intact and unseen > 0 and redis.call('LRANGE', notices_key, -unseen, '-1') or {}
return {era, index, intact and 1 or 0, now(), notices}
