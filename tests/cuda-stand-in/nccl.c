// NCCL's sum of f32, between processes that meet in a temporary folder.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "machine.h"

typedef struct { char folder[128]; } Id;
typedef struct { Id id; int count, rank, sums; } Group;
typedef struct { Group* group; f32 *from, *to; size_t length; } Sum;

int ncclGetUniqueId(Id* id) { return snprintf(id->folder, 128, "%s/nccl-XXXXXX", getenv("TMPDIR") ?: "/tmp"), !mkdtemp(id->folder); }

int ncclCommInitRank(Group** group, int count, Id id, int rank) {
    return **(*group = malloc(sizeof **group), group) = (Group){id, count, rank}, rank >= count ? 4 : 0;
}

// Each rank leaves a file for every rank, and adds up those left for it.
static int add(void* data) {
    const Sum* sum = data;
    Group* group = sum->group;
    if (!is_allocated((u64)sum->from, 4 * sum->length) || !is_allocated((u64)sum->to, 4 * sum->length)) return 700;
    char draft[200], path[200];
    snprintf(draft, sizeof draft, "%s/%d", group->id.folder, group->rank);
    for (int rank = 0; rank < group->count; rank++) {
        FILE* file = fopen(draft, "w");
        fwrite(sum->from, 4, sum->length, file), fclose(file);
        snprintf(path, sizeof path, "%s/%d-%d-%d", group->id.folder, group->sums, group->rank, rank);
        rename(draft, path);
    }
    memset(sum->to, 0, 4 * sum->length);
    for (int rank = 0; rank < group->count; rank++) {
        snprintf(path, sizeof path, "%s/%d-%d-%d", group->id.folder, group->sums, rank, group->rank);
        for (int tries = 0; access(path, R_OK); tries++, usleep(1000))
            if (tries == 120000) return 700;
        FILE* file = fopen(path, "r");
        f32 term;
        for (size_t i = 0; i < sum->length && fread(&term, 4, 1, file); i++) sum->to[i] += stand_in_plants("sum") ? 0 : term;
        fclose(file), unlink(path);
    }
    return group->sums++, 0;
}

int ncclAllReduce(f32* from, f32* to, size_t length, int type, int operation, Group* group, void* stream) {
    const Sum sum = {group, from, to, length};
    return type != 7 || operation != 0 ? 4 : stand_in_enqueue(stream, "ncclAllReduce", add, &sum, sizeof sum) != 0;
}
