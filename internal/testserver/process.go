package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

const (
	// patience bounds every wait. It is long because tests share few cores with several JVMs.
	patience     = 3 * time.Minute
	pollInterval = 20 * time.Millisecond
	logTailBytes = 4 << 10
)

// process is a server program with a temporary directory and ports of its own, which it keeps
// across restarts.
type process struct {
	program string
	args    []string
	env     []string
	dir     string
	ports   *portRange

	child  *os.Process
	exited chan struct{}
}

// newProcess prepares to run an installed program. The caller adds the arguments.
func newProcess(name string, portCount int) (*process, error) {
	program, err := installed(name)
	if err != nil {
		return nil, err
	}
	ports, err := reservePorts(portCount)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "lethe-"+filepath.Base(name)+"-")
	if err != nil {
		ports.release()
		return nil, err
	}
	// The rest of the environment is left out: it may hold real credentials or proxies.
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}
	return &process{program: program, env: env, dir: dir, ports: ports}, nil
}

func (p *process) path(name string) string { return filepath.Join(p.dir, name) }

func (p *process) writeFile(name, content string) error {
	return os.WriteFile(p.path(name), []byte(content), 0o600)
}

// start runs the program and waits until ready succeeds.
func (p *process) start(ready func() error) error {
	log, err := os.OpenFile(p.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), p.program, p.args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, p.env, log, log
	cmd.SysProcAttr = dieWithParent()

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel kills the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // Servers end by signal; await reports any other exit.
	}()
	if err := errors.Join(<-started, log.Close()); err != nil {
		return err
	}
	p.child, p.exited = cmd.Process, exited
	return p.await(ready)
}

// await retries check until it succeeds, the program exits or patience runs out.
func (p *process) await(check func() error) error {
	deadline := time.After(patience)
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return p.withLog(fmt.Errorf("exited: %w", err))
		case <-deadline:
			return p.withLog(fmt.Errorf("not ready after %v: %w", patience, err))
		case <-time.After(pollInterval):
		}
	}
}

func (p *process) withLog(err error) error {
	log, readErr := os.ReadFile(p.path("log"))
	tail := log[max(0, len(log)-logTailBytes):]
	return fmt.Errorf("%s: %w; its log ends:\n%s", filepath.Base(p.program), errors.Join(err, readErr), tail)
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.child != nil
	}
}

// signal sends sig, if the program is running, and waits for it to exit.
func (p *process) signal(sig syscall.Signal) error {
	if !p.running() {
		return nil
	}
	if err := p.child.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(patience):
		return p.withLog(fmt.Errorf("still running %v after signal %q", patience, sig))
	}
}

func (p *process) kill() error { return p.signal(syscall.SIGKILL) }

func (p *process) close() error {
	defer p.ports.release()
	return errors.Join(p.kill(), os.RemoveAll(p.dir))
}
