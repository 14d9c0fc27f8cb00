package supervisor

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// slowSysmon keeps the Go runtime's monitor thread from waking every 20 µs while a command runs, which would be a
// quarter of the supervisor's work. A thread's timer slack can only be inherited, and that one starts before
// main. So the program runs itself again with a long slack, and then takes the usual one for this thread and commands.
func slowSysmon() {
	const long, usual = 10 * time.Millisecond, 50 * time.Microsecond
	setSlack := func(d time.Duration) error { return unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(d), 0, 0, 0) }
	isLong := func() bool {
		slack, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
		return time.Duration(slack) == long
	}
	// gVisor has no slack, and Linux ignores it for a real-time thread.
	if !isLong() && setSlack(long) == nil && isLong() {
		program, _ := os.Executable()
		_ = unix.Exec(program, os.Args, os.Environ()) // It works without.
	}
	_ = setSlack(usual)
}
