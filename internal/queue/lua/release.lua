-- Hands an unfinished request back, still at the head of its line.
local r, token, task, blameless = request(ARGV[2], ARGV[3]), ARGV[4], ARGV[5], ARGV[6] == '1'

if redis.call('HDEL', r.key, 'strike:' .. token) == 0 then return 0 end

local current, lock, expires, ending = unpack(redis.call('HMGET', r.key, 'task', 'lock', 'expires', 'ending'))
local strikes = redis.call('HINCRBY', r.key, 'strikes', blameless and -1 or 0)
if lock ~= token then return 0 end

redis.call('DEL', r.lock)
if ending or strikes == 0 then redis.call('ZADD', prefix .. 'due', ending and 0 or expires, r.name) end
if current == task and task_state(task) == 'active' then
  make_pending(replace_task(r, task))
else
  promote(r)
end
return 1
