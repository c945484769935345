-- Everything that a node changes in Redis. One call carries out a list of operations, in order and atomically.
--
-- ARGV: key prefix, node, generation, and then each operation as its name, its number of arguments, and those.
-- Each result is {feed position afterwards, status, value}. docs/storage.md lists the keys.
-- luacheck: std lua51, read globals ARGV redis cjson struct

---@class Topic
---@field name string
---@field family string
---@field durable 0|1
---@field next number the position of the next message
---@field plain number from this position on, every message is for everybody
---@field written number the bytes ever added to the log
---@field trimmed number the bytes ever taken from it
---@field cursors number how many cursors have not ended

---@class Cursor
---@field id string its address, or once it has ended, a name of its own
---@field address string
---@field floor number the first position that it needs
---@field position string its next position, and then the earlier ones that are still open
---@field token number rises with each claim
---@field ttl number
---@field node string? the node that holds it, or reports its end
---@field stop number? where it ended
---@field absent boolean? its client is not connected
---@field orphaned number? when its node was found dead

local prefix, node, generation = ARGV[1] .. ':', ARGV[2], tonumber(ARGV[3])
local call = redis.call

local FORMAT = 1
local LEASE_MS = 10000
local IDLE_MS = 3600000
-- The feed is trimmed a mark at a time, and keeps about 64 MiB.
local MARK_BYTES, MARKS = 1048576, 64
local UNCLAIMED = ''

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

---@return number
local function number(text)
  return (assert(tonumber(text)))
end

-- Reads a hash into a table, with numbers as numbers.
local function read_hash(key)
  local fields, hash = call('HGETALL', key), {}
  for i = 1, #fields, 2 do
    hash[fields[i]] = tonumber(fields[i + 1]) or fields[i + 1]
  end
  return hash
end

local meta = read_hash(prefix .. 'meta')
local meta_changed = false

-- Redis at maxmemory refuses a script's first write, or else none. Only new messages should be refused, so one write
-- that changes nothing asks whether it is full, and another opens the way for the rest.
local probe = redis.pcall('SET', prefix .. 'nothing', '', 'XX')
local no_room = type(probe) == 'table' and probe.err
redis.pcall('DEL', prefix .. 'nothing')

local function post(kind, name, seq, address, batch)
  local id = meta.generation .. '-' .. (meta.posts + 1)
  call('XADD', prefix .. 'feed', id, 'kind', kind, 'topic', name, 'seq', seq, 'to', address, 'batch', batch)
  meta.posts, meta.unmarked, meta_changed = meta.posts + 1, meta.unmarked + #batch + #name + 64, true
  while meta.unmarked >= MARK_BYTES do
    meta.unmarked = meta.unmarked - MARK_BYTES
    if call('RPUSH', prefix .. 'marks', id) > MARKS then
      call('XTRIM', prefix .. 'feed', 'MINID', call('LPOP', prefix .. 'marks'))
    end
  end
end

local function is_alive(other)
  return (tonumber(call('ZSCORE', prefix .. 'nodes', other)) or 0) > now
end

-- Topics

---@param topic Topic
local function key(kind, topic)
  return prefix .. kind .. ':' .. topic.name
end

local function family_key(family)
  return prefix .. 'family:' .. family
end

local function family_figure(family, field)
  return tonumber(call('HGET', family_key(family), field)) or 0
end

-- Marks positions as being for one address, or with UNCLAIMED for nobody.
---@param topic Topic
local function set_private(topic, first, stop, address)
  topic.plain = stop
  if topic.durable == 1 then
    call('ZADD', key('private', topic), stop, first .. ' ' .. address)
  end
end

---@return Topic?
local function find_topic(name)
  local topic = read_hash(prefix .. 'topic:' .. name)
  topic.name = name
  return topic.next and topic
end

-- Positions never go back: a topic starts past any that has gone, and jumps past any that Redis has lost.
---@return Topic
local function open_topic(name, family, durable, least)
  local topic = find_topic(name)
  if not topic then
    local first = math.max(family_figure(family, 'first'), 1)
    topic = { name = name, family = family, durable = 0, next = first, plain = first, written = 0, trimmed = 0,
      cursors = 0 }
  end
  topic.family, topic.durable = family, durable == '1' and 1 or 0
  least = math.max(least or 0, meta.floor)
  if topic.next < least then
    set_private(topic, topic.next, least, UNCLAIMED)
    topic.next = least
  end
  return topic
end

---@param topic Topic
local function save_topic(topic)
  call('HSET', key('topic', topic), 'family', topic.family, 'durable', topic.durable, 'next', topic.next,
    'plain', topic.plain, 'written', topic.written, 'trimmed', topic.trimmed, 'cursors', topic.cursors)
  if topic.durable == 1 then
    call('ZADD', prefix .. 'sizes:' .. topic.family, topic.written - topic.trimmed, topic.name)
  else
    call('ZADD', prefix .. 'idle', now + IDLE_MS, topic.name)
  end
end

---@param topic Topic
local function drop_topic(topic)
  call('HSET', family_key(topic.family), 'first', math.max(family_figure(topic.family, 'first'), topic.next))
  call('ZREM', prefix .. 'sizes:' .. topic.family, topic.name)
  call('UNLINK', key('topic', topic), key('log', topic), key('private', topic))
end

-- Saves a durable topic without the messages that no cursor needs. With no cursor, it goes.
---@param topic Topic
local function trim(topic)
  local floor = tonumber(call('ZRANGE', key('floors', topic), 0, 0, 'WITHSCORES')[2])
  if not floor or call('XTRIM', key('log', topic), 'MINID', (floor + 1) .. '-0') > 0 then
    local first = floor and call('XRANGE', key('log', topic), '-', '+', 'COUNT', 1)[1]
    local trimmed = first and tonumber(first[2][2]) or topic.written
    call('HINCRBY', family_key(topic.family), 'bytes', topic.trimmed - trimmed)
    call('ZREMRANGEBYSCORE', key('private', topic), 0, floor or 0)
    topic.trimmed = trimmed
  end
  if floor then save_topic(topic) else drop_topic(topic) end
end

-- Cursors. One that has not ended is stored under its address.

---@param topic Topic?
---@return Cursor?
local function find_cursor(topic, id)
  local json = topic and call('HGET', key('cursors', topic), id)
  return json and cjson.decode(json)
end

---@param topic Topic
---@param cursor Cursor
local function count_cursor(topic, cursor, change)
  if not cursor.stop then
    topic.cursors = topic.cursors + change
    if cursor.address ~= UNCLAIMED then
      call('HINCRBY', family_key(topic.family), 'consumers', change)
    end
  end
end

---@param topic Topic
---@param cursor Cursor
local function save_cursor(topic, cursor, due)
  if call('HSET', key('cursors', topic), cursor.id, cjson.encode(cursor)) == 1 then
    count_cursor(topic, cursor, 1)
  end
  call('ZADD', key('floors', topic), cursor.floor, cursor.id)
  if due then
    call('ZADD', prefix .. 'due', due, topic.name .. '\n' .. cursor.id)
  end
end

---@param topic Topic
---@param cursor Cursor
local function drop_cursor(topic, cursor)
  count_cursor(topic, cursor, -1)
  call('HDEL', key('cursors', topic), cursor.id)
  call('ZREM', key('floors', topic), cursor.id)
  call('ZREM', prefix .. 'due', topic.name .. '\n' .. cursor.id)
end

---@return Cursor
local function new_cursor(address, seq, ttl)
  return { id = address, address = address, floor = seq, position = tostring(seq), token = 0, ttl = number(ttl) }
end

-- What a node needs to work out a cursor's backlog.
---@param topic Topic
---@param cursor Cursor
local function view(topic, cursor)
  local skips, private = {}, call('ZRANGEBYSCORE', key('private', topic), cursor.floor + 1, '+inf', 'WITHSCORES')
  for i = 1, #private, 2 do
    local first, address = string.match(private[i], '^(%d+) (.*)$')
    if address == UNCLAIMED or address ~= cursor.address then
      skips[#skips + 1] = { number(first), tonumber(private[i + 1]) }
    end
  end
  local stop = cursor.stop or topic.next
  local message_bytes = (topic.written - topic.trimmed) / math.max(stop - cursor.floor, 1)
  return { topic.name, cursor.id, cursor.address, cursor.position, stop, skips, math.floor(message_bytes) }
end

-- Keeps a cursor's messages up to `stop` readable, until this node has reported them.
---@param topic Topic
---@param cursor Cursor
local function add_ended(topic, cursor, stop)
  post('end', topic.name, 0, cursor.address, '')
  cursor.id, cursor.stop, cursor.node = '!' .. meta.generation .. '-' .. meta.posts, stop, node
  save_cursor(topic, cursor, now + LEASE_MS)
  save_topic(topic)
  return view(topic, cursor)
end

---@param topic Topic
---@param cursor Cursor
local function end_cursor(topic, cursor)
  drop_cursor(topic, cursor)
  return add_ended(topic, cursor, topic.next)
end

-- A cursor, unless a later claim has fenced the holder of this token out.
---@return Topic?, Cursor?
local function find_held(name, address, token)
  local topic = find_topic(name)
  local cursor = find_cursor(topic, address)
  if cursor and cursor.token == number(token) and cursor.node == node then
    return topic, cursor
  end
end

-- The cursor that an entry of `due` names.
---@return Topic?, Cursor?
local function find_due(entry)
  local name, id = string.match(entry, '^(.-)\n(.*)$')
  local topic = find_topic(name)
  return topic, find_cursor(topic, id)
end

local function furthest_behind(family)
  local name = call('ZRANGE', prefix .. 'sizes:' .. family, -1, -1)[1]
  local topic = name and find_topic(name)
  local cursor = topic and find_cursor(topic, call('ZRANGE', key('floors', topic), 0, 0)[1])
  return { family, name or family, cursor and cursor.address or UNCLAIMED }
end

local function is_full(family, quota, size)
  local used = quota ~= '' and family_figure(family, 'bytes') or 0
  return used > 0 and used + size > number(quota)
end

local function find_lane(name, client)
  for _, other in ipairs(call('ZRANGEBYSCORE', prefix .. 'nodes', now, '+inf')) do
    local address = call('HGET', prefix .. 'lanes:' .. other, name .. client)
    if address then
      return address
    end
  end
end

-- Operations

local ops = {}

-- A new run of Redis starts a new generation, so that no id is given twice even if Redis has lost writes.
function ops.join(run, known_generation, known_posts, highest_seq)
  known_generation, known_posts = number(known_generation), number(known_posts)
  if (meta.format or FORMAT) > FORMAT then
    return 'newer', {}
  end
  if meta.run ~= 'run ' .. run then
    local before, posts = meta.generation or 0, meta.posts or 0
    meta = { format = FORMAT, run = 'run ' .. run, before = before, posts_before = posts, posts = 0, unmarked = 0,
      generation = math.max(now, before + 1, known_generation + 1), floor = meta.floor or 0, lifted = 0 }
    post('start', '', posts, before, '')
  end
  local whole = known_generation == 0 or known_generation == meta.generation
    or (known_generation == meta.before and known_posts <= meta.posts_before)
  if not whole and meta.lifted == 0 then
    -- Far enough to be past whatever a node that was ahead of this one has seen.
    meta.floor, meta.lifted = math.max(meta.floor, highest_seq + 1000000), 1
    post('lost', '', 0, '', '')
  end
  generation = meta.generation
  return whole and 'ok' or 'lost', { generation }
end

-- `...` holds three arguments for each retained value: its key, its index in the batch, and the value or ''.
function ops.commit(name, family, durable, ttl, quota, outcomes, outcomes_quota, address, client, count, batch, ...)
  if is_full(family, quota, #batch) then
    return 'full', furthest_behind(family)
  elseif is_full(outcomes, outcomes_quota, 0) then
    return 'full', furthest_behind(outcomes)
  end
  if client ~= '' then
    address = find_lane(name, client)
  end
  if not address or (address ~= '' and durable == '1' and not find_cursor(find_topic(name), address)) then
    return 'nobody', {}
  end
  local topic = open_topic(name, family, durable)
  local first = topic.next
  post('batch', name, first, address, batch)
  topic.next = first + count
  if address ~= '' then
    set_private(topic, first, topic.next, address)
  end
  if durable == '1' then
    if topic.cursors == 0 then
      save_cursor(topic, new_cursor(UNCLAIMED, first, ttl), now + ttl)
    end
    call('XADD', key('log', topic), topic.next .. '-0',
      'offset', topic.written, 'epoch', generation, 'seq', first, 'to', address, 'batch', batch)
    topic.written = topic.written + #batch
    call('HINCRBY', family_key(family), 'bytes', #batch)
  end
  save_topic(topic)
  local values, retained = { ... }, prefix .. 'retained:' .. family
  for i = 1, #values, 3 do
    local field, value = name .. '\n' .. values[i], values[i + 2]
    if value == '' then
      call('HDEL', retained, field)
    else
      call('HSET', retained, field, struct.pack('<I8I8', generation, first + values[i + 1]) .. value)
    end
  end
  return 'ok', { first }
end

function ops.retained(family)
  return 'ok', call('HGETALL', prefix .. 'retained:' .. family)
end

-- Where a topic that is not durable stands. A named lane takes its consumer over from any other node.
function ops.follow(name, family, least, consumer)
  local topic = open_topic(name, family, '0', number(least))
  save_topic(topic)
  if consumer ~= '' then
    post('claim', name, 0, consumer, '')
  end
  return 'ok', { topic.next, topic.plain }
end

-- With a token, this is a holder that has missed part of the feed, and has everything before `least`.
function ops.claim(name, family, ttl, limit, address, token, least, lost)
  token, least = number(token), number(least)
  local known = find_cursor(find_topic(name), address)
  if token > 0 and known and known.token > token then
    return 'replaced', {}
  elseif token > 0 and not known and lost == '0' then
    return 'removed', {}
  elseif token == 0 and not known and family_figure(family, 'consumers') >= number(limit) then
    return 'full', {}
  end
  local topic = open_topic(name, family, '1', least)
  local cursor = known or find_cursor(topic, UNCLAIMED)
  if not cursor then
    cursor = new_cursor(address, token > 0 and least or topic.next, ttl)
  elseif not known then
    drop_cursor(topic, cursor)
  end
  if token == 0 then
    token, cursor.absent = math.max(now, cursor.token + 1), nil
    post('claim', name, 0, address, '')
  end
  cursor.id, cursor.address, cursor.token, cursor.node = address, address, token, node
  cursor.ttl, cursor.orphaned = number(ttl), nil
  save_cursor(topic, cursor, now + math.min(cursor.ttl, IDLE_MS))
  save_topic(topic)
  return known and 'resumed' or 'ok', { token, view(topic, cursor) }
end

function ops.advance(name, address, token, floor, position)
  local topic, cursor = find_held(name, address, token)
  if topic and cursor then
    cursor.floor, cursor.position = number(floor), position
    save_cursor(topic, cursor)
    trim(topic)
  end
  return 'ok', {}
end

function ops.presence(name, address, token, connected)
  local topic, cursor = find_held(name, address, token)
  if topic and cursor then
    cursor.absent = connected == '0' or nil
    save_cursor(topic, cursor)
  end
  return 'ok', {}
end

function ops.release(name, address, token, away_ms)
  local topic, cursor = find_held(name, address, token)
  if topic and cursor then
    cursor.node = nil
    save_cursor(topic, cursor, now - away_ms + cursor.ttl)
  end
  return 'ok', {}
end

-- With no token, it ends the consumer whoever holds it.
function ops.finish(name, address, token)
  local topic = find_topic(name)
  local cursor = find_cursor(topic, address)
  local may_end = token == '' or find_held(name, address, token)
  return 'ok', { topic and cursor and may_end and end_cursor(topic, cursor) or nil }
end

-- Ends the unclaimed messages from `first` to `cut`, unless a consumer has come for them meanwhile.
function ops.split(name, first, cut, wait_ms)
  local topic = find_topic(name)
  local cursor = find_cursor(topic, UNCLAIMED)
  first, cut = number(first), number(cut)
  if not topic or not cursor or cursor.floor ~= first then
    return 'ok', {}
  elseif cut >= topic.next then
    return 'ok', { end_cursor(topic, cursor) }
  end
  save_cursor(topic, new_cursor(UNCLAIMED, cut, cursor.ttl), now + wait_ms)
  return 'ok', { cut > first and add_ended(topic, cursor, cut) or nil }
end

function ops.forget(name, id)
  local topic = find_topic(name)
  local cursor = find_cursor(topic, id)
  if topic and cursor then
    drop_cursor(topic, cursor)
    trim(topic)
  end
  return 'ok', {}
end

-- Enters a lane where publish_to finds it, or with no address takes it out.
function ops.register(name, client, address)
  local lanes = prefix .. 'lanes:' .. node
  if address == '' then
    call('HDEL', lanes, name .. client)
  elseif call('HSET', lanes, name .. client, address) == 1 then
    call('PEXPIRE', lanes, LEASE_MS)
  end
  return 'ok', {}
end

-- A page of the consumers, each with whether it is connected, and where the next page starts. Every cursor is in `due`.
function ops.list(from)
  local rows, page = {}, call('ZSCAN', prefix .. 'due', from, 'COUNT', 512)
  for i = 1, #page[2], 2 do
    local topic, cursor = find_due(page[2][i])
    if topic and cursor and not cursor.stop then
      local connected = cursor.node and not cursor.absent and is_alive(cursor.node)
      rows[#rows + 1] = { connected and 1 or 0, view(topic, cursor) }
    end
  end
  return 'ok', { page[1], rows }
end

-- Deals with a cursor whose time has come, and gives its view if this node has more to do for it.
---@param topic Topic
---@param cursor Cursor
local function expire(topic, cursor)
  local held = cursor.node and is_alive(cursor.node)
  if cursor.stop or cursor.address == UNCLAIMED then
    if cursor.stop and not held then
      cursor.node = node
    end
    save_cursor(topic, cursor, now + LEASE_MS)
    return (cursor.node or node) == node and view(topic, cursor) or nil
  end
  -- The time away of a consumer whose node has died counts from when that is noticed. The node may only have been cut
  -- off, so it is looked at again.
  cursor.orphaned = not held and (cursor.orphaned or now) or nil
  local deadline = (cursor.orphaned or now) + cursor.ttl
  if not cursor.node or deadline <= now then
    return end_cursor(topic, cursor)
  end
  save_cursor(topic, cursor, math.min(deadline, now + IDLE_MS))
end

-- Renews this node's lease, and does what is due. `...` holds the families whose size the node wants.
function ops.beat(...)
  call('ZREMRANGEBYSCORE', prefix .. 'nodes', 0, now)
  local lapsed = call('ZADD', prefix .. 'nodes', now + LEASE_MS, node) == 1
  call('PEXPIRE', prefix .. 'lanes:' .. node, LEASE_MS)
  local idle = call('ZRANGEBYSCORE', prefix .. 'idle', 0, now, 'LIMIT', 0, 256)
  for _, name in ipairs(idle) do
    local topic = find_topic(name)
    call('ZREM', prefix .. 'idle', name)
    if topic and call('EXISTS', key('floors', topic)) == 0 then
      drop_topic(topic)
    end
  end
  local views, sizes, due = {}, {}, call('ZRANGEBYSCORE', prefix .. 'due', 0, now, 'LIMIT', 0, 256)
  for _, entry in ipairs(due) do
    local topic, cursor = find_due(entry)
    call('ZREM', prefix .. 'due', entry)
    views[#views + 1] = topic and cursor and expire(topic, cursor) or nil
  end
  for i, family in ipairs({ ... }) do
    sizes[i] = family_figure(family, 'bytes')
  end
  return lapsed and 'lapsed' or 'ok', { math.max(#idle, #due) == 256 and 1 or 0, sizes, views }
end

function ops.unregister()
  call('UNLINK', prefix .. 'lanes:' .. node)
  return 'ok', {}
end

function ops.leave()
  call('ZREM', prefix .. 'nodes', node)
  return ops.unregister()
end

-- Where a durable topic ends.
function ops.head(name)
  return 'ok', { tonumber(call('HGET', prefix .. 'topic:' .. name, 'next')) or 0 }
end

-- Its result tells where the feed stands, as every result does.
function ops.locate()
  return 'ok', {}
end

-- An outcome is a commit that is never refused for good.
ops.outcome = ops.commit

local results, at = {}, 4
while at <= #ARGV do
  local name, count = ARGV[at], tonumber(ARGV[at + 1])
  if name ~= 'join' and generation ~= meta.generation then
    results[#results + 1] = { 0, 'failed', 'it has lost the keys of the cluster' }
    break
  end
  local done, status, value = false, no_room, nil
  if name ~= 'commit' or not no_room then
    done, status, value = pcall(ops[name], unpack(ARGV, at + 2, at + 1 + count))
  end
  if not done then
    status, value = name == 'commit' and 'refused' or 'failed', type(status) == 'table' and status.err or status
  end
  results[#results + 1] = { meta.posts or 0, status, value }
  -- Nothing may pass an operation that will be tried again.
  if status == 'failed' then
    break
  end
  at = at + 2 + count
end
if meta_changed then
  local fields = {}
  for field, value in pairs(meta) do
    table.insert(fields, field)
    table.insert(fields, value)
  end
  call('HSET', prefix .. 'meta', unpack(fields))
end
return results
