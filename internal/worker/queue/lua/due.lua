-- Takes the next request that must end without running, or that may have an outcome already. It comes due
-- again unless it is finished soon. Returns {JSON, task message}, or nil.

-- Uneven, so that the worker that failed to finish it isn't always the first to see it again.
local RETRY_MS = 2000 + clock[2] % 2000
-- An outage is noted at each sweep, and a setback at the end of each attempt.
local SWEEP_MS, SETBACK_MS = 1000, 10000

-- What an expired request was waiting for.
local function obstacle(r, expires, enqueued)
  local fault, seen = unpack(redis.call('HMGET', prefix .. 'outage', 'fault', 'seen'))
  if seen and tonumber(seen) > expires - SWEEP_MS then return 'unready', fault end
  if redis.call('EXISTS', asynq .. 'paused') == 1 then return 'paused' end
  local setback, at = unpack(redis.call('HMGET', head_of(r).key, 'setback', 'setback_at'))
  if setback and tonumber(at) > expires - SETBACK_MS then return 'setback', setback end
  if not is_head(r) or r.session ~= FILE_LINE and free_places(r.company) <= 0 then return 'line' end
  return expires < enqueued and 'late' or 'slot'
end

local function describe(r, task)
  local fields, hash = {}, redis.call('HGETALL', r.key)
  for i = 1, #hash, 2 do fields[hash[i]] = hash[i + 1] end
  local due = {
    company = r.company, session = r.session, id = r.id, type = fields.type, hash = fields.hash, reason = fields.ending, detail = fields.detail,
    attempts = tonumber(fields.attempts), waited = int(now * 1000 - fields.enqueued), cutoff = was_cut_off(r),
  }
  if r.session == FILE_LINE then due.session = '' end
  if due.reason == 'expired' then due.obstacle, due.detail = obstacle(r, tonumber(fields.expires), fields.enqueued / 1000) end
  return { cjson.encode(due), message_of(r, task) }
end

-- Release 1 rejects what it doesn't know, so a request that it has rejected is parsed again.
local NOT_REJECTIONS = { cancelled = true, expired = true, worker_lost = true, backlog_full = true }

local function reopen(r, task, expires)
  local ending, parsed = unpack(redis.call('HMGET', r.key, 'ending', 'parsed'))
  if NOT_REJECTIONS[ending] or parsed or task_state(task) ~= 'scheduled' then return false end
  redis.call('HDEL', r.key, 'ending', 'detail')
  redis.call('ZADD', prefix .. 'due', expires, r.name)
  redis.call('ZREM', asynq .. 'scheduled', task)
  make_pending(task)
  return true
end

for _, name in ipairs(redis.call('ZRANGEBYSCORE', prefix .. 'due', '-inf', int(now), 'LIMIT', 0, 100)) do
  local r = request_named(name)
  local state, task, expires = state_of(r), unpack(redis.call('HMGET', r.key, 'task', 'expires'))
  if not state then
    redis.call('ZREM', prefix .. 'due', name)
  elseif state == RUNNING then
    redis.call('ZADD', prefix .. 'due', int(now + RETRY_MS), name)
  elseif state ~= ENDING and not notice_removal(r, task) and now < tonumber(expires) then
    -- It was sent again while its reply was kept. If it has no outcome after all, it waits for its turn.
    redis.call('ZADD', prefix .. 'due', expires, name)
    return describe(r, task)
  elseif state ~= ENDING or not reopen(r, task, expires) then
    mark_ending(r, 'expired', '')
    redis.call('ZADD', prefix .. 'due', int(now + RETRY_MS), name)
    return describe(r, task)
  end
end
return false
