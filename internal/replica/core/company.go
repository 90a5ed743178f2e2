package core

import (
	"slices"
	"time"
)

// Clients that each wait for their reply fall into groups that take turns: one
// group's writes arrive just after the other's have left for the disk. A commit
// costs about the same for one write as for dozens, so a short wait that merges
// the groups serves both sooner. A lone writer never waits.
const (
	// maxCompanyWait bounds the wait, which is otherwise as long as the last commit took.
	maxCompanyWait = time.Millisecond
	// replyTime is about what it takes to answer a record and get the next. To
	// expect more than fit into a commit's time would leave the cores idle.
	replyTime = 12 * time.Microsecond
	// Past fewRecords, half of the writers are enough: the rest keep the cores busy during the sync.
	fewRecords = 4
	// enoughBytes need no company. Clients that pipeline send that much at once.
	enoughBytes = 4 << 10
)

// company is how a leader decides that the records that wait are worth a commit.
type company struct {
	recent   [8]int // how many records were under way at once, in each of the last rounds
	rounds   int
	expected int // records

	flying   int       // records that have been proposed in this round
	several  bool      // they are known to come from more than one blocking writer
	departed time.Time // when the last of them was
	until    time.Time // when waiting ends
	awaited  bool      // records are being held until then
}

// depart notes records that have been proposed.
func (c *company) depart(now time.Time, records int) {
	if records > 0 {
		c.flying, c.departed, c.until = c.flying+records, now, now.Add(maxCompanyWait)
		c.several = c.several || records > 1
	}
}

// overlap notes the records that wait while those proposed are not yet committed.
// Any that come later may be from the writers that have just been answered.
func (c *company) overlap(waiting int) {
	c.several = c.several || c.flying > 0 && waiting > 0
}

// land ends a round: all that were proposed are applied, and others wait.
func (c *company) land(now time.Time, waiting int) {
	if c.flying == 0 {
		return
	}
	together := 1
	if c.several {
		together = c.flying + waiting
	}
	c.recent[c.rounds%len(c.recent)], c.flying, c.several = together, 0, false
	c.rounds++
	took := min(now.Sub(c.departed), maxCompanyWait)
	crowd := slices.Max(c.recent[:])
	c.expected, c.until = min(crowd, max(fewRecords, crowd/2), int(took/replyTime)), now.Add(took)
}

// await decides whether to hold the waiting records for more.
func (c *company) await(now time.Time, waiting load) {
	c.awaited = waiting.records > 0 && waiting.records < c.expected && waiting.bytes < enoughBytes && now.Before(c.until)
}
