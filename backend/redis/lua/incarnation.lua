-- A server draws a new replication id when it starts and when it is promoted.
-- Its run id would not do: a master that was a replica for a while keeps it.
local incarnation
do
  local info = redis.call('INFO', 'replication')
  local _, at = string.find(info, 'master_replid:', 1, true)
  if not at then
    return redis.error_reply('UNSAFE INFO replication does not show master_replid')
  end
  incarnation = string.sub(info, at + 1, at + 16)
end

-- Eight random bytes for a key, drawn from the client's seed.
local function random_id(key)
  local hex = redis.sha1hex(ARGV[1] .. incarnation .. key)
  return struct.pack('>I4I4', tonumber(string.sub(hex, 1, 8), 16), tonumber(string.sub(hex, 9, 16), 16))
end
