-- Records an operator's cancel of a running request.
local r = request(ARGV[2], ARGV[3])

if redis.call('EXISTS', r.key) == 1 then mark_ending(r, 'cancelled', 'operator') end
return 1
