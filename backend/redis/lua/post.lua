-- ARGV: seed, notice.
local MAX_NOTICES, MAX_BYTES = 4096, 4194304
local length = redis.call('RPUSH', notices_key, ARGV[2])
index, bytes = index + 1, (length > 1 and bytes or 0) + #ARGV[2]
while length > MAX_NOTICES or (length > 1 and bytes > MAX_BYTES) do
  length, bytes = length - 1, bytes - #redis.call('LPOP', notices_key)
end
store_board()
return {era, index}
