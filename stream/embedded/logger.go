package embedded

import (
	"fmt"
	"sync/atomic"
)

// logger keeps the server's first fatal message, which is its only report of a failure to start.
type logger struct {
	forward func(string)
	fatal   atomic.Pointer[error]
}

func (l *logger) failure() error {
	if err := l.fatal.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *logger) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Errorf(format, args...)))
}

func (l *logger) Errorf(format string, args ...any) {
	if l.forward != nil {
		l.forward(fmt.Sprintf(format, args...))
	}
}

func (l *logger) Warnf(format string, args ...any) { l.Errorf(format, args...) }
func (l *logger) Noticef(string, ...any)           {}
func (l *logger) Debugf(string, ...any)            {}
func (l *logger) Tracef(string, ...any)            {}
