-- Takes the next request that must end without running. It comes due again unless it is finished soon.
-- Returns {company, id, type, hash, reason, detail, attempts, µs waited, task message}, or nil.

-- Uneven, so that the worker that failed to finish it isn't always the first to see it again.
local RETRY_MS = 2000 + clock[2] % 2000
-- The message only adds the command's text to the history, and a huge one may be what kills workers.
local LARGEST_MESSAGE = 8 * 1024 * 1024

for _, name in ipairs(redis.call('ZRANGEBYSCORE', prefix .. 'due', '-inf', int(now), 'LIMIT', 0, 100)) do
  local r = named(name)
  local task, task_type, hash, attempts, enqueued =
      unpack(redis.call('HMGET', r.key, 'task', 'type', 'hash', 'attempts', 'enqueued'))
  if not task then
    redis.call('ZREM', prefix .. 'due', name)
  elseif is_running(r) then
    redis.call('ZADD', prefix .. 'due', int(now + RETRY_MS), name)
  else
    if not notice_removal(r, task) then mark_ending(r, 'expired', '') end
    redis.call('ZADD', prefix .. 'due', int(now + RETRY_MS), name)
    local reason, detail = unpack(redis.call('HMGET', r.key, 'ending', 'detail'))
    local small = redis.call('HSTRLEN', task_key(task), 'msg') <= LARGEST_MESSAGE
    return { r.company, r.id, task_type, hash, reason, detail, tonumber(attempts) or 0,
      math.floor(now * 1000 - enqueued), small and redis.call('HGET', task_key(task), 'msg') or '' }
  end
end
return false
