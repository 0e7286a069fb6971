-- KEYS: the board's state, its notices.
local BOARD = '>c16c8dd'
local board_key, notices_key = KEYS[1], KEYS[2]
local stamp, era, index, bytes

local function store_board()
  redis.call('SET', board_key, struct.pack(BOARD, incarnation, era, index, bytes))
end

local raw = redis.call('GET', board_key)
if raw and #raw == struct.size(BOARD) then
  stamp, era, index, bytes = struct.unpack(BOARD, raw)
end
if stamp ~= incarnation then
  era, index, bytes = random_id(board_key), 0, 0
  redis.call('UNLINK', notices_key)
  store_board()
end
