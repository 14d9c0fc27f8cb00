// Package executor runs bash commands in hardened containers, each on one folder of the host, which a
// command sees as /home/agent/workspace.
//
// A Pool keeps containers: warm ones that have served a folder, and spares that have served none.
// Acquire lends one for a folder, Run executes a command in it, and Release hands it back. A
// session keeps its Sandbox between commands, and they share one live bash.
package executor

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes.
type Size int64

// Units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
)

func (s Size) String() string { return humanize.IBytes(uint64(max(s, 0))) }

// Errors of Run, for errors.Is. Any other means that the command may have run in part, and, if the engine
// is away, may still be writing: discard the folder.
var (
	// ErrBadDir means that Command.Dir is not a folder in the workspace. It comes with ErrNotStarted.
	ErrBadDir = errors.New("not a folder in the workspace")
	// ErrBadCommand means that no sandbox could start the Command. It comes with ErrNotStarted.
	ErrBadCommand = errors.New("invalid command")
	// ErrNotStarted means that the command surely never ran.
	ErrNotStarted = errors.New("the command was not started")
)

// ErrFolderDamaged is the one error of Acquire after which the folder may lack some of its entries.
var ErrFolderDamaged = errors.New("the workspace's files could not be put back")

// ErrNoSessions is the error of Acquire for a session, when the image is older than sessions.
var ErrNoSessions = errors.New("the sandbox image is too old for sessions; rebuild it with `worker image` or `make image`")

// Options choose the kind of container.
type Options struct {
	// Ephemeral asks for a container that has run nothing, and is destroyed on Release.
	Ephemeral bool
	// Bridge puts an ephemeral container on an internal network of its own, on which
	// host.docker.internal is the host.
	Bridge bool
	// Session asks for a container that has run nothing, and is destroyed on Release. Its commands share
	// one live bash and the temporary folders. Between them nothing runs but jobs that the caller has
	// thawed. No idle or age limit applies. It excludes Ephemeral and Bridge.
	Session bool
	// Profile names one of Config.Profiles. Those have no spares, and a folder's warm container serves only its own.
	Profile string
}

// Command is one run of bash.
type Command struct {
	// Script is the bash source.
	Script string
	// Stdin is fed through a pipe. Nil means /dev/null.
	Stdin []byte
	// Env adds to the image's variables, or replaces them.
	Env map[string]string
	// Dir is the working folder, relative to the workspace.
	Dir string
	// Timeout bounds the command's own running time. Zero means 30 s.
	Timeout time.Duration
	// MaxOutput is how many bytes of each stream are kept, half from its start and half from its end.
	// Zero means 1 MiB.
	MaxOutput Size
	// OnOutput receives valid UTF-8, in order, and must not block. The calls for a stream, joined, are
	// a prefix of its text in the Result, and all of it unless it was cut.
	OnOutput func(stream Stream, text string)
	// Disk stops a command that fills the disk. The zero value sets no limit.
	Disk Disk
	// Listen serves TCP ports on the container's 127.0.0.1 while the command runs. Each connection
	// gets a goroutine, and has a CloseWrite method. It is closed when its function returns; when the
	// command ends it is closed, the context is cancelled, and Run waits for the function.
	Listen map[int]func(context.Context, net.Conn)
	// Traffic bounds what a command does on a bridge. A zero field takes its default.
	Traffic Traffic
	// Snapshot is the last Result.Snapshot that the caller kept, or nil to start afresh. A session's shell
	// starts from it when there is no live one. In a session, Env and Dir hold for this command only, and
	// an empty Dir is the shell's current folder.
	Snapshot []byte
	// NewShell ends a session's live shell first.
	NewShell bool
	// TTY puts a session's command on a terminal, into which Stdin is typed. The next one gets a new shell.
	TTY bool
	// Job lets a session's command become a job. Without it, what the command leaves running is killed.
	Job *JobTerms
}

// Traffic is an amount of network use. A command that passes it is killed, with a warning.
type Traffic struct {
	// Bytes (default 1 GiB) counts packets in both directions.
	Bytes Size
	// Connections (default 4096) counts the TCP connections tried, those on loopback too.
	Connections int64
}

// Stream names an output stream.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Space is an amount of workspace.
type Space struct {
	// Bytes sums the sizes of files.
	Bytes Size
	// Entries counts files, folders and links.
	Entries int64
}

// Disk stops a command soon after its folder, with ~/.local and the deleted files that it holds open, comes
// to more than Limit. It guards the disk, and is not exact: check the folder afterwards.
type Disk struct {
	// Held is what the folder holds when the command starts.
	Held Space
	// Limit is what it may hold. A folder that is already over may stay so, but not grow.
	Limit Space
}

// End is how a command ended.
type End string

// The ends.
const (
	// Exited means that the shell ended by itself. If the command brought down its own container,
	// the exit code is 137, and a warning says so.
	Exited End = "exited"
	// TimedOut means that the command ran past its Timeout.
	TimedOut End = "timed_out"
	// OutOfMemory means that the kernel killed a process for memory, and the command failed.
	OutOfMemory End = "out_of_memory"
	// Cancelled means that Run's context ended.
	Cancelled End = "cancelled"
	// DiskLimit means that the command outgrew its Disk.
	DiskLimit End = "disk_limit"
	// Yielded means that it is still running, as a job.
	Yielded End = "yielded"
	// Lost means that a job's container ended first. It may still be writing: discard the folder.
	Lost End = "lost"
)

// Result is what a command did.
type Result struct {
	End End
	// ExitCode is the shell's, 128+n for signal n. It is nil unless the shell ended by itself.
	ExitCode *int
	// Stdout and Stderr are valid UTF-8. One that was cut has a marker between its head and its tail.
	Stdout, Stderr string
	// StdoutBytes and StderrBytes count what was written, kept or not.
	StdoutBytes, StderrBytes int64
	Truncated                bool
	CPU                      time.Duration
	PeakMemory               Size
	Duration                 time.Duration
	// Warnings are sentences for the command's author.
	Warnings []string
	// Snapshot is the state of a session's shell after the command. It is nil if Command.Snapshot still
	// serves: nothing changed, or none could be written. The command chose its bytes, so never read them.
	Snapshot []byte
	// Job is what the command left running, or nil.
	Job *Job
}

// Start says where a Sandbox's container came from.
type Start string

// The starts.
const (
	StartWarm  Start = "warm"
	StartSpare Start = "spare"
	StartCold  Start = "cold"
)

// Stats counts a pool's idle containers.
type Stats struct {
	// Warm wait for their folder's next command, and Spare have run nothing yet.
	Warm, Spare int

	// busy are lent out for one command, and started counts every container so far.
	busy    int
	started int64
}
