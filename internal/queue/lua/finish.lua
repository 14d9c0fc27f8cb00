-- Publishes a stored reply, unlocks the company and lets its next request go.
local r, reply, budget = request(ARGV[2], ARGV[3]), ARGV[4], tonumber(ARGV[5])
local task_type, summary, result, failed_key, unlisted = unpack(ARGV, 6, 10)

local KEEP_MS = tonumber(ARGV[11])
local ENTRY_BYTES, LARGEST_MESSAGE, MOST_SUMMARIES = 400, 65536, 10000

-- The oldest replies go first when a company's are over budget. The newest always stays.
local function keep_reply()
  if not redis.call('SET', r.reply, reply, 'PX', KEEP_MS, 'NX') then return end
  local kept, total_key, size = prefix .. 'kept:' .. r.company, prefix .. 'kept-bytes:' .. r.company, #reply + ENTRY_BYTES
  local count = redis.call('RPUSH', kept, int(now + KEEP_MS) .. ' ' .. size .. ' ' .. r.id)
  local total = redis.call('INCRBY', total_key, size)
  for _ = 2, count do
    local expires, bytes, id = string.match(redis.call('LINDEX', kept, 0), '^(%d+) (%d+) (.*)$')
    if tonumber(expires) > now then
      if total <= budget then break end
      redis.call('UNLINK', request(r.company, id).reply)
    end
    redis.call('LPOP', kept)
    total = redis.call('DECRBY', total_key, bytes)
  end
  redis.call('PEXPIRE', kept, KEEP_MS)
  redis.call('PEXPIRE', total_key, KEEP_MS)
end

-- asynq would keep the whole payload with a completed task, so a slim one stands in for it.
local function keep_summary()
  if redis.call('EXISTS', task_key(r.name)) == 1 then return end
  local message = task_message(r.name, task_type, summary) ..
      number_field(12, KEEP_MS / 1000) .. number_field(13, tonumber(clock[1]))
  redis.call('HSET', task_key(r.name), 'msg', message, 'state', 'completed', 'result', result, 'spent', 1)
  redis.call('ZADD', asynq .. 'completed', int((now + KEEP_MS) / 1000), r.name)
  if redis.call('ZCARD', asynq .. 'completed') > MOST_SUMMARIES then
    drop_task(redis.call('ZRANGE', asynq .. 'completed', 0, 0)[1])
  end
  if failed_key ~= '' then
    redis.call('INCR', asynq .. 'failed')
    redis.call('INCR', asynq .. failed_key)
    redis.call('EXPIRE', asynq .. failed_key, 90 * 86400)
  end
end

-- A request that has left its line was answered by another worker, or purged.
local task = redis.call('HGET', r.key, 'task')
if not task and unlisted ~= '1' then return 0 end

keep_reply()
redis.call('PUBLISH', r.reply, #reply <= LARGEST_MESSAGE and reply or '')
keep_summary()
if task and unlisted ~= '1' then
  if is_running(r) then redis.call('DEL', r.lock) end
  if task_state(task) == 'active' then
    redis.call('HSET', task_key(task), 'spent', 1, 'result', result)
  else
    drop_task(task)
  end
  leave_line(r)
end
return 1
