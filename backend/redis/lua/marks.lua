-- The index in KEYS of the waiting set, the due time, and the mark's identity.
local MARK, MARK_BYTES = '>I4dc40', 52
local new_marks = {}

local function add_mark(key, due, id)
  local items = new_marks[key]
  if not items then
    items = {}
    new_marks[key] = items
  end
  local count = #items
  items[count + 1], items[count + 2] = due, id
end

local function add_packed_marks(packed, at, count)
  for i = 0, count - 1 do
    local index, due, id = struct.unpack(MARK, packed, at + i * MARK_BYTES)
    add_mark(KEYS[index], due, id)
  end
end

-- An error rolls nothing back, so a key of the wrong type must fail early.
local function check_waiting_sets(first_key)
  for i = first_key, #KEYS do
    redis.call('ZCARD', KEYS[i])
  end
end

local function write_marks()
  for key, items in pairs(new_marks) do
    call_chunked(items, #items, 'ZADD', key, 'LT')
  end
end
