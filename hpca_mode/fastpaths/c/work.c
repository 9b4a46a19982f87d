// Shares a routine's tasks among torch's threads. Each has a stretch of them, so that it meets the same memory in every
// call. When that is done, it helps with the others: a core that another program keeps busy then does less.
// No result depends on who did which task.
#include "vector.h"

typedef struct {
    void (*routine)(const void *arguments, Size task, float *scratch);
    Size tasks, threads;
    float *scratch;
    Size scratch_values;
    const void *arguments;
    struct {
        Size taken, gap[7];
    } stretches[];  // Each count has a line of the cache to itself.
} Job;

EXPORT const Size panel = PANEL;

EXPORT void work(Size thread, Size end, Job *job) {
#ifdef __x86_64__
    unsigned modes = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(modes | 0x8040);  // Denormal numbers count as 0, since some processors crawl through them.
#endif
    EACH(turn, job->threads) {
        const Size owner = (thread + turn) % job->threads;
        const Size first = owner * job->tasks / job->threads, last = (owner + 1) * job->tasks / job->threads;
        for (Size task; (task = first + __atomic_fetch_add(&job->stretches[owner].taken, 1, __ATOMIC_RELAXED)) < last;)
            job->routine(job->arguments, task, job->scratch + thread * job->scratch_values);
    }
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(modes);
#endif
}
