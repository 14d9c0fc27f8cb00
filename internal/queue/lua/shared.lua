-- What the workers' scripts share, on top of the layout.

-- A request that has started may be taken over for this long after it would have expired.
local TAKEOVER_GRACE = 3600000

local function named(name) return request(string.match(name, '^([^:]+):(.+)$')) end

-- Copies a task under a new id, in no state yet. In protobuf a field given twice has its later value.
-- The origin is the first id, which a request without an id of its own goes by.
local function copy_task(task, name)
  local message, origin = unpack(redis.call('HMGET', task_key(task), 'msg', 'origin'))
  local copy = new_task_id(name or 'task')
  local overrides = bytes_field(3, copy) .. number_field(5, 25) .. number_field(6, 0) .. number_field(8, 86400) ..
      number_field(9, 0) .. bytes_field(10, '') .. number_field(12, 0)
  redis.call('HSET', task_key(copy), 'msg', message .. overrides, 'origin', origin or task)
  return copy
end

-- Gives a request a new task, since asynq deletes the active one when its handler returns.
local function replace_task(r, task)
  local copy = copy_task(task, r.name)
  redis.call('HSET', task_key(copy), 'request', r.name)
  redis.call('HSET', task_key(task), 'spent', 1)
  redis.call('HSET', r.key, 'task', copy)
  return copy
end
