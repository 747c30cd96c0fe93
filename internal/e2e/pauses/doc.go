// Package pauses holds only the pause test, in which five worker processes
// update one counter while they are stopped and continued. It imports both the
// service and the agent side.
package pauses
