-- Arguments: queue, company, id.
-- Returns {'finished', reply}, {'unknown'}, or {'waiting' or 'running', live workers, requests ahead,
-- ms until it expires}.
local r = request(ARGV[2], ARGV[3])

local task, expires = unpack(redis.call('HMGET', r.key, 'task', 'expires'))
if not task then
  local reply = redis.call('GET', r.reply)
  return reply and { 'finished', reply } or { 'unknown' }
end

local running = is_running(r)
if not running then notice_removal(r, task) end
return { running and 'running' or 'waiting', live_workers(), redis.call('ZRANK', r.line, r.id), math.floor(expires - now) }
