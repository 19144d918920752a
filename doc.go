// Package batchd is Spring Batch's model as an event-driven service over NATS. This package holds no code.
//
// Start with [github.com/batchd/batchd/step], which has the steps, and [github.com/batchd/batchd/job], which
// runs them. [github.com/batchd/batchd/cli] gives a program of your own all of batchd's commands, and
// [github.com/batchd/batchd/batchtest] tests its jobs.
package batchd
