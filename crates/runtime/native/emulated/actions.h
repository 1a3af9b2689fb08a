// What the shim does for the device while a call is in progress.

namespace {

Word calls, threads;
__thread Word thread;

// A host that polls memory makes no call, and must still see its work run.
void* report_idleness(void*) {
  for (Word seen = 0;; __real_sleep(1)) {
    Lock lock;
    if (calls == seen) exchange("warpdiffIdle", {});
    seen = calls;
  }
}

void act(const Instruction& it) {
  auto* bytes = reinterpret_cast<char*>(it.word[0]);
  pthread_t reporter;
  switch (Action(it.action)) {
    case READ: return lift(it.word[0], it.word[0] + it.word[1]), send_bytes(bytes, it.word[1]);
    case READ_STRING: return lift(), send_bytes(bytes, strnlen(bytes, it.word[1]));
    case WRITE: return lift(it.word[0], it.word[0] + it.length), receive(bytes, it.length);
    case MIRROR: return add_mirror(it.word[0], it.word[1], it.word[2]);
    case UNMIRROR: return remove_mirror(it.word[0]);
    case CHANGES: return lift(it.word[0], it.word[1]), send_changes(it.word[0], it.word[1]);
    case UPDATE: return lift(it.word[0], it.word[0] + it.length), receive_update(it.word[0], it.length);
    case LEND: return bytes = map_pages(0, it.length), receive(bytes, it.length), send_bytes(&bytes, sizeof bytes);
    case FIND_REGISTRATION: return send_registration(it.word[0]);
    case KNOW_KERNEL: return receive_kernel(it.word[0], it.word[1], it.length);
    case PROTECT: return receive_protections(it.length);
    case PRINT: return receive_with(it.length, [](size_t, const char* text, size_t part) { fwrite(text, 1, part, stdout); });
    case REPORT_IDLENESS: return void(pthread_create(&reporter, nullptr, report_idleness, nullptr));
    case CALL_FUNCTION:
      restore();
      reinterpret_cast<void (*)(Word, Word, Word)>(it.word[0])(it.word[1], it.word[2], it.word[3]);
      return begin(BYTES, 0);
    case RETURN: return restore();
  }
}

Instruction exchange(const char* name, const Word* words, size_t count, const Callers& from, bool in_chevrons) {
  Lock lock;
  int before = errno;
  calls++;
  if (!thread) thread = ++threads;
  const KnownKernel* kernel = in_chevrons ? known_kernel(words) : nullptr;
  Manner manner = !in_chevrons ? PLAIN : !kernel ? IN_CHEVRONS : kernel->may_post && !mirror_count ? POSTED : WITH_ARGUMENTS;
  Word length = strlen(name), attached = kernel ? kernel->bytes() : 0;
  Word header[] = {thread, manner, from.count, count, attached};
  begin(CALL, sizeof header + (from.count + count) * sizeof(Word) + attached + length);
  send(header, sizeof header), send(from.address, from.count * sizeof(Word)), send(words, count * sizeof(Word));
  if (kernel) send_arguments(*kernel, words);
  send(name, length);
  Instruction it = {RETURN, {0, progress().launches + 1, 0, 0}, 0};
  if (manner == POSTED) {
    flush();
  } else {
    do receive(&it, sizeof it), act(it);
    while (it.action != RETURN);
  }
  progress().launches = it.word[1];
  quiet = {0, 0, QUIET_STEPS, false};
  errno = before;
  return it;
}

}  // namespace
