// Explicit graphs, used rightly and wrongly. `graphs.txt` is what a card prints.
#include <cstdio>
#include <cstring>
#include <initializer_list>

#define TRY(call) printf("%s = %d\n", #call, int(call)), cudaGetLastError()
#define SHOW(value) printf("%s is %lld\n", #value, (long long)(value))

__device__ int symbol[4];
__global__ void add(int* to, int value) { to[threadIdx.x] += value; }
__global__ void twice(int* to, int) { to[threadIdx.x] *= 2; }
__global__ void choose(cudaGraphConditionalHandle handle, unsigned value) { cudaGraphSetConditional(handle, value); }
__global__ void count_to(cudaGraphConditionalHandle handle, int* to, int end) { cudaGraphSetConditional(handle, ++*to < end); }
void note(void* count) { ++*static_cast<int*>(count); }
void note_ten(void* count) { *static_cast<int*>(count) += 10; }

int *data, *other, *pinned, calls;
cudaStream_t stream, side;
cudaGraphExec_t exec, second;
cudaGraphNode_t node, nodes[16], ends[16];
size_t count;

cudaGraph_t fresh() {
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  return graph;
}

cudaKernelNodeParams* kernel(void (*function)(int*, int), int* to, int value, unsigned threads = 4) {
  static int *pointer, number;
  static void* arguments[] = {&pointer, &number};
  static cudaKernelNodeParams it;
  pointer = to, number = value;
  return &(it = {(void*)function, 1, threads, 0, arguments, nullptr});
}

cudaMemsetParams* fill(void* to, unsigned value, unsigned size = 4, size_t width = 4, size_t height = 1, size_t pitch = 0) {
  static cudaMemsetParams it;
  return &(it = {to, pitch, value, size, width, height});
}

cudaGraphNode_t step(cudaGraph_t graph, std::initializer_list<cudaGraphNode_t> after, cudaKernelNodeParams* it) {
  cudaGraphAddKernelNode(&node, graph, after.begin(), after.size(), it);
  return node;
}

// What a launch makes of ones.
int result(cudaGraphExec_t instance) {
  int values[4] = {1, 1, 1, 1};
  cudaMemcpyAsync(data, values, sizeof values, cudaMemcpyHostToDevice, stream);
  int code = cudaGraphLaunch(instance, stream);
  cudaMemcpyAsync(values, data, sizeof values, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  return code ? -code : values[0];
}

int result(cudaGraph_t graph) {
  cudaGraphExec_t instance;
  if (int code = cudaGraphInstantiate(&instance, graph)) return cudaGetLastError(), -code;
  int value = result(instance);
  cudaGraphExecDestroy(instance);
  return value;
}

// The type of each node, then each edge.
void describe(cudaGraph_t graph) {
  cudaGraphNode_t all[16], from[16], to[16];
  cudaGraphEdgeData kinds[16];
  size_t size = 16, edges = 16;
  cudaGraphGetNodes(graph, all, &size);
  cudaGraphGetEdges(graph, from, to, kinds, &edges);
  auto index = [&](cudaGraphNode_t it) { size_t at = 0; while (all[at] != it) at++; return at; };
  cudaGraphNodeType type;
  for (size_t at = 0; at < size; at++) cudaGraphNodeGetType(all[at], &type), printf("%d ", type);
  for (size_t at = 0; at < edges; at++) printf("%zu>%zu%s ", index(from[at]), index(to[at]), kinds[at].type ? "p" : "");
  puts(".");
}

void structure() {
  cudaGraph_t graph = fresh(), foreign = fresh(), clone;
  TRY(cudaGraphCreate(&clone, 1));
  SHOW(result(graph));
  cudaGraphNode_t a = step(graph, {}, kernel(add, data, 2)), b = step(graph, {a}, kernel(twice, data, 0));
  cudaGraphNode_t c = step(graph, {a}, kernel(add, other, 1)), d = step(graph, {c, b}, kernel(add, data, 5));
  cudaGraphNode_t stranger = step(foreign, {}, kernel(add, data, 1)), same[] = {a, a};
  describe(graph);
  SHOW(result(graph));
  TRY(cudaGraphAddEmptyNode(&node, graph, &stranger, 1));
  TRY(cudaGraphAddEmptyNode(&node, graph, same, 2));
  TRY(cudaGraphAddEmptyNode(&node, graph, nullptr, 1));
  TRY(cudaGraphAddEmptyNode(nullptr, graph, nullptr, 0));
  TRY(cudaGraphAddEmptyNode(&node, nullptr, nullptr, 0));
  TRY(cudaGraphAddDependencies(graph, &a, &b, nullptr, 1));
  TRY(cudaGraphAddDependencies(graph, &a, &a, nullptr, 1));
  TRY(cudaGraphAddDependencies(graph, &a, &stranger, nullptr, 1));
  TRY(cudaGraphAddDependencies(graph, nullptr, nullptr, nullptr, 0));
  TRY(cudaGraphRemoveDependencies(graph, &b, &c, nullptr, 1));
  TRY(cudaGraphAddDependencies(graph, &d, &a, nullptr, 1));
  SHOW(result(graph));
  cudaGraphInstantiateParams how = {};
  TRY(cudaGraphInstantiateWithParams(&exec, graph, &how)), SHOW(how.result_out);
  TRY(cudaGraphRemoveDependencies(graph, &d, &a, nullptr, 1));
  TRY(cudaGraphAddDependencies(graph, &b, &c, nullptr, 1));
  describe(graph);
  TRY(cudaGraphGetNodes(graph, nullptr, &count)), SHOW(count);
  TRY(cudaGraphGetNodes(graph, nodes, &(count = 2))), SHOW(count), SHOW(nodes[1] == b);
  TRY(cudaGraphGetNodes(graph, nodes, &(count = 0))), SHOW(count);
  nodes[5] = a, TRY(cudaGraphGetNodes(graph, nodes, &(count = 6))), SHOW(count), SHOW(nodes[5]);
  TRY(cudaGraphGetRootNodes(graph, nodes, &(count = 6))), SHOW(count), SHOW(nodes[0] == a);
  TRY(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &count)), SHOW(count);
  TRY(cudaGraphGetEdges(graph, nodes, nullptr, nullptr, &count));
  TRY(cudaGraphNodeGetDependencies(d, nodes, nullptr, &(count = 6))), SHOW(count), SHOW(nodes[0] == c);
  TRY(cudaGraphNodeGetDependentNodes(a, nodes, nullptr, &(count = 6))), SHOW(count), SHOW(nodes[0] == b);
  TRY(cudaGraphClone(&clone, graph));
  describe(clone);
  TRY(cudaGraphNodeFindInClone(&node, stranger, clone));
  TRY(cudaGraphNodeFindInClone(&node, a, graph));
  TRY(cudaGraphNodeFindInClone(&node, a, clone));
  TRY(cudaGraphKernelNodeSetParams(node, kernel(add, data, 10)));
  SHOW(result(clone)), SHOW(result(graph));
  TRY(cudaGraphDestroyNode(c));
  describe(graph);
  TRY(cudaGraphInstantiateWithFlags(&exec, graph, 64));
  TRY(cudaGraphInstantiateWithFlags(&exec, graph, cudaGraphInstantiateFlagUpload));
  how = {cudaGraphInstantiateFlagUpload | cudaGraphInstantiateFlagUseNodePriority, stream};
  unsigned long long flags;
  TRY(cudaGraphInstantiateWithParams(&exec, graph, &how)), SHOW(how.result_out);
  TRY(cudaGraphExecGetFlags(exec, &flags)), SHOW(flags);
  TRY(cudaGraphDebugDotPrint(graph, "graph.dot", 0)), SHOW(remove("graph.dot"));
  TRY(cudaGraphDestroy(graph));
  SHOW(result(exec));
  TRY(cudaGraphLaunch(nullptr, stream));
  TRY(cudaGraphDestroy(nullptr));
}

void kinds() {
  cudaGraph_t graph = fresh(), child = fresh(), inner;
  cudaGraphNode_t set, copy, host, nested, launch, record, wait;
  cudaEvent_t event, got;
  cudaEventCreate(&event);
  TRY(cudaGraphAddKernelNode(&node, graph, nullptr, 0, kernel(add, data, 1, 2000)));
  TRY(cudaGraphAddKernelNode(&node, graph, nullptr, 0, kernel(add, data, 1, 0)));
  TRY(cudaGraphAddKernelNode(&node, graph, nullptr, 0, kernel(nullptr, data, 1)));
  TRY(cudaGraphAddKernelNode(&node, graph, nullptr, 0, nullptr));
  cudaKernelNodeParams launched = *kernel(add, data, 1);
  launched.kernelParams = nullptr, TRY(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launched));
  TRY(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, fill(data, 0, 3)));
  TRY(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, fill(data, 0, 4, 0)));
  TRY(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, fill(data, 0, 4, 4, 0)));
  TRY(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, fill(data, 0, 4, 1 << 22)));
  TRY(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, fill(data, 0, 4, 4, 2, 8)));
  TRY(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, fill((char*)data + 1, 0)));
  TRY(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, fill(&calls, 0, 4, 1)));
  TRY(cudaGraphAddMemsetNode(&node, fresh(), nullptr, 0, fill(data, 0x1234, 1)));
  TRY(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, data, other, 1 << 24, cudaMemcpyDeviceToDevice));
  TRY(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, data, other, 0, cudaMemcpyDeviceToDevice));
  TRY(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, data, nullptr, 4, cudaMemcpyHostToDevice));
  TRY(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, &calls, data, 4, cudaMemcpyHostToDevice));
  TRY(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, data, other, 4, cudaMemcpyKind(9)));
  TRY(cudaGraphAddMemcpyNodeToSymbol(&node, graph, nullptr, 0, symbol, data, 16, 4, cudaMemcpyDeviceToDevice));
  TRY(cudaGraphAddMemcpyNodeToSymbol(&node, graph, nullptr, 0, symbol, data, 4, 0, cudaMemcpyDeviceToHost));
  cudaHostNodeParams function = {nullptr, &calls};
  TRY(cudaGraphAddHostNode(&node, graph, nullptr, 0, &function));
  TRY(cudaGraphAddEventRecordNode(&node, graph, nullptr, 0, nullptr));
  describe(graph);

  graph = fresh(), function.fn = note, step(child, {}, kernel(twice, data, 0));
  TRY(cudaGraphAddMemsetNode(&set, graph, nullptr, 0, fill(other, 0x0102, 2, 2, 2, 8)));
  TRY(cudaGraphAddMemcpyNodeToSymbol(&node, graph, &set, 1, symbol, other, 4, 4, cudaMemcpyDeviceToDevice));
  TRY(cudaGraphAddMemcpyNodeFromSymbol(&copy, graph, &node, 1, data, symbol, 4, 4, cudaMemcpyDeviceToDevice));
  TRY(cudaGraphAddChildGraphNode(&nested, graph, &copy, 1, child));
  TRY(cudaGraphAddHostNode(&host, graph, &nested, 1, &function));
  launch = step(graph, {host}, kernel(add, data, 3));
  TRY(cudaGraphAddEventRecordNode(&record, graph, &launch, 1, event));
  TRY(cudaGraphAddEventWaitNode(&wait, graph, &record, 1, event));
  step(child, {}, kernel(add, data, 100));
  describe(graph);
  SHOW(result(graph)), SHOW(calls), TRY(cudaEventQuery(event));
  TRY(cudaGraphChildGraphNodeGetGraph(nested, &inner)), SHOW(inner == child), describe(inner);
  TRY(cudaGraphEventRecordNodeGetEvent(record, &got)), SHOW(got == event);
  TRY(cudaGraphEventRecordNodeGetEvent(wait, &got));
  TRY(cudaGraphEventWaitNodeSetEvent(wait, event));
  TRY(cudaGraphHostNodeGetParams(host, &function)), SHOW(function.userData == &calls);
  cudaMemsetParams filled;
  TRY(cudaGraphMemsetNodeGetParams(set, &filled)), SHOW(filled.value), SHOW(filled.elementSize), SHOW(filled.width), SHOW(filled.pitch);
  TRY(cudaGraphMemsetNodeGetParams(copy, &filled));
  cudaMemcpy3DParms copied;
  TRY(cudaGraphMemcpyNodeGetParams(copy, &copied)), SHOW(copied.dstPtr.ptr == data), SHOW(copied.extent.width), SHOW(copied.kind);
  TRY(cudaGraphMemcpyNodeSetParams(copy, &copied));
  TRY(cudaGraphKernelNodeGetParams(set, &launched));
  TRY(cudaGraphKernelNodeSetParams(set, kernel(add, data, 1)));
  TRY(cudaGraphKernelNodeGetParams(launch, &launched)), SHOW(launched.func == add), SHOW(launched.blockDim.x), SHOW(*(int*)launched.kernelParams[1]);
  launched.blockDim.x = 1, TRY(cudaGraphKernelNodeSetParams(launch, &launched));
  cudaLaunchAttributeValue value = {};
  value.priority = -1, TRY(cudaGraphKernelNodeSetAttribute(launch, cudaLaunchAttributePriority, &value));
  value = {}, TRY(cudaGraphKernelNodeGetAttribute(launch, cudaLaunchAttributePriority, &value)), SHOW(value.priority);
  TRY(cudaGraphKernelNodeGetAttribute(launch, cudaLaunchAttributeCooperative, &value)), SHOW(value.cooperative);
  TRY(cudaGraphKernelNodeSetAttribute(set, cudaLaunchAttributePriority, &value));
  TRY(cudaGraphKernelNodeSetAttribute(launch, cudaLaunchAttributeSynchronizationPolicy, &value));
  TRY(cudaGraphMemcpyNodeSetParams1D(copy, data, pinned, 4, cudaMemcpyHostToDevice));
  *pinned = 20, SHOW(result(graph));

  cudaGraphInstantiate(&exec, graph);
  TRY(cudaGraphExecKernelNodeSetParams(exec, launch, kernel(add, data, 7))), SHOW(result(exec)), SHOW(result(graph));
  TRY(cudaGraphExecKernelNodeSetParams(exec, launch, kernel(twice, data, 7))), SHOW(result(exec));
  TRY(cudaGraphExecKernelNodeSetParams(exec, launch, kernel(add, data, 7, 2000)));
  TRY(cudaGraphExecKernelNodeSetParams(exec, set, kernel(add, data, 7)));
  TRY(cudaGraphExecKernelNodeSetParams(exec, step(graph, {wait}, kernel(add, data, 0)), kernel(add, data, 7)));
  TRY(cudaGraphExecMemcpyNodeSetParams1D(exec, copy, data, pinned + 1, 4, cudaMemcpyHostToDevice));
  pinned[1] = 30, SHOW(result(exec));
  TRY(cudaGraphExecMemcpyNodeSetParams1D(exec, copy, data, pinned + 1, 8, cudaMemcpyHostToDevice));
  TRY(cudaGraphExecMemcpyNodeSetParams1D(exec, copy, data, pinned, 0, cudaMemcpyHostToDevice));
  TRY(cudaGraphExecMemcpyNodeSetParams1D(exec, copy, data, other, 4, cudaMemcpyDeviceToDevice));
  TRY(cudaGraphExecMemsetNodeSetParams(exec, set, fill(other, 1, 2, 2, 2, 8)));
  TRY(cudaGraphExecMemsetNodeSetParams(exec, set, fill(other, 1, 2, 2, 3, 8)));
  function.fn = note_ten, calls = 0, TRY(cudaGraphExecHostNodeSetParams(exec, host, &function));
  TRY(cudaGraphExecChildGraphNodeSetParams(exec, nested, child));
  child = fresh(), step(child, {}, kernel(add, data, 9)), TRY(cudaGraphExecChildGraphNodeSetParams(exec, nested, child));
  TRY(cudaGraphExecEventRecordNodeSetEvent(exec, record, event));
  TRY(cudaGraphExecEventWaitNodeSetEvent(exec, record, event));
  unsigned enabled;
  TRY(cudaGraphNodeSetEnabled(exec, copy, 0)), TRY(cudaGraphNodeGetEnabled(exec, copy, &enabled)), SHOW(enabled);
  TRY(cudaGraphNodeSetEnabled(exec, host, 0));
  TRY(cudaGraphNodeGetEnabled(exec, host, &enabled));
  SHOW(result(exec)), SHOW(calls);
  count = 1, cudaGraphGetNodes(inner, &node, &count);
  TRY(cudaGraphExecKernelNodeSetParams(exec, node, kernel(add, data, 50))), SHOW(result(exec));
  TRY(cudaGraphDestroy(inner));
}

void update(const char* what, cudaGraph_t graph) {
  cudaGraphExecUpdateResultInfo info = {};
  int code = cudaGraphExecUpdate(exec, graph, &info);
  cudaGetLastError();
  printf("update with %s: %d, %d, %d, then %d\n", what, code, info.result, info.errorNode != nullptr, result(exec));
}

void updates() {
  cudaGraph_t graph = fresh();
  cudaGraphNode_t first = step(graph, {}, kernel(add, data, 1)), last = step(graph, {first}, kernel(twice, data, 0));
  cudaGraphInstantiate(&exec, graph);
  update("itself", graph);
  graph = fresh(), step(graph, {step(graph, {}, kernel(add, data, 4, 2))}, kernel(twice, data, 0));
  update("other arguments", graph);
  TRY(cudaGraphExecKernelNodeSetParams(exec, node, kernel(add, data, 7)));
  TRY(cudaGraphExecKernelNodeSetParams(exec, last, kernel(add, data, 7))), SHOW(result(exec));
  graph = fresh(), last = step(graph, {}, kernel(add, data, 3)), first = step(graph, {}, kernel(twice, data, 0));
  update("no edge", graph);
  cudaGraphAddDependencies(graph, &first, &last, nullptr, 1);
  update("nodes made in the other order", graph);
  step(graph, {last}, kernel(add, data, 1));
  update("one more node", graph);
  graph = fresh(), cudaGraphAddMemsetNode(&first, graph, nullptr, 0, fill(data, 0)), step(graph, {first}, kernel(add, data, 1));
  update("another type", graph);
  cudaGraphInstantiate(&exec, graph);
  cudaGraphMemsetNodeSetParams(first, fill(data, 5, 4, 2));
  update("a shorter fill", graph);
  cudaGraphMemsetNodeSetParams(first, fill(data, 6, 4, 1, 2, 8));
  update("a fill of rows", graph);
  graph = fresh(), *pinned = 8, cudaGraphAddMemcpyNode1D(&first, graph, nullptr, 0, data, pinned, 4, cudaMemcpyDefault);
  cudaGraphInstantiate(&exec, graph);
  cudaGraphMemcpyNodeSetParams1D(first, data, other, 4, cudaMemcpyDefault);
  update("a copy from other memory", graph);
  cudaGraphMemcpyNodeSetParams1D(first, data, pinned, 8, cudaMemcpyDefault);
  update("a longer copy", graph);
}

void memory() {
  cudaGraph_t graph = fresh(), clone;
  cudaGraphNode_t make, drop;
  cudaMemAllocNodeParams it = {}, got;
  it.bytesize = 16, TRY(cudaGraphAddMemAllocNode(&make, graph, nullptr, 0, &it));
  it.poolProps.allocType = cudaMemAllocationTypePinned, it.poolProps.location = {cudaMemLocationTypeDevice, 0};
  it.bytesize = 0, TRY(cudaGraphAddMemAllocNode(&make, fresh(), nullptr, 0, &it));
  it.bytesize = 16, TRY(cudaGraphAddMemAllocNode(&make, graph, nullptr, 0, &it));
  TRY(cudaGraphMemAllocNodeGetParams(make, &got)), SHOW(got.dptr == it.dptr), SHOW(got.bytesize);
  TRY(cudaGraphAddMemsetNode(&node, graph, &make, 1, fill(it.dptr, 6)));
  cudaGraphNode_t set = node;
  TRY(cudaGraphAddMemcpyNode1D(&node, graph, &set, 1, data, it.dptr, 16, cudaMemcpyDeviceToDevice));
  TRY(cudaGraphClone(&clone, graph));
  TRY(cudaGraphAddChildGraphNode(&drop, fresh(), nullptr, 0, graph));
  TRY(cudaGraphDestroyNode(node));
  TRY(cudaGraphRemoveDependencies(graph, &make, &set, nullptr, 1));
  TRY(cudaGraphInstantiate(&exec, graph));
  TRY(cudaGraphInstantiate(&second, graph));
  SHOW(result(exec)), SHOW(result(exec)), cudaGetLastError();
  unsigned long long bytes;
  TRY(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &bytes)), SHOW(bytes);
  TRY(cudaFree(it.dptr)), SHOW(result(exec)), TRY(cudaFreeAsync(it.dptr, stream));
  cudaStreamSynchronize(stream), cudaGraphExecDestroy(exec);
  cudaGraphDestroy(graph), graph = fresh();
  cudaGraphAddMemAllocNode(&make, graph, nullptr, 0, &it);
  cudaGraphAddMemsetNode(&set, graph, &make, 1, fill(it.dptr, 7));
  cudaGraphAddMemcpyNode1D(&node, graph, &set, 1, data, it.dptr, 16, cudaMemcpyDeviceToDevice);
  TRY(cudaGraphAddMemFreeNode(&drop, graph, &node, 1, data));
  TRY(cudaGraphAddMemFreeNode(&drop, graph, &node, 1, it.dptr));
  TRY(cudaGraphAddMemFreeNode(&make, graph, &node, 1, it.dptr));
  void* freed;
  TRY(cudaGraphMemFreeNodeGetParams(drop, &freed)), SHOW(freed == it.dptr);
  describe(graph);
  SHOW(result(graph)), SHOW(result(graph));
  TRY(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &bytes)), SHOW(bytes);
  TRY(cudaDeviceGraphMemTrim(0));
  TRY(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &bytes)), SHOW(bytes);
  TRY(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &bytes)), SHOW(bytes);
  TRY(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &(bytes = 1)));
  TRY(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &(bytes = 0)));
  TRY(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &bytes));
}

cudaGraph_t* bodies;
cudaError_t branch(cudaGraph_t graph, std::initializer_list<cudaGraphNode_t> after, cudaGraphConditionalHandle handle, int type, unsigned size) {
  cudaGraphNodeParams it = {cudaGraphNodeTypeConditional};
  it.conditional.handle = handle, it.conditional.type = cudaGraphConditionalNodeType(type), it.conditional.size = size;
  cudaError_t code = cudaGraphAddNode(&node, graph, after.begin(), nullptr, after.size(), &it);
  return bodies = it.conditional.phGraph_out, code;
}

void conditions() {
  cudaGraphConditionalHandle handle;
  cudaGraph_t graph, clone;
  for (int type : {cudaGraphCondTypeIf, cudaGraphCondTypeSwitch})
    for (unsigned value : {0, 1, 2}) {
      cudaGraphConditionalHandleCreate(&handle, graph = fresh());
      void* arguments[] = {&handle, &value};
      cudaGraphNodeParams chooser = {cudaGraphNodeTypeKernel};
      chooser.kernel.func = (void*)choose, chooser.kernel.gridDim = chooser.kernel.blockDim = 1, chooser.kernel.kernelParams = arguments;
      cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &chooser);
      branch(graph, {node}, handle, type, 2);
      step(graph, {node}, kernel(twice, data, 0));
      step(bodies[0], {}, kernel(add, data, 10)), step(bodies[1], {}, kernel(add, data, 20));
      SHOW(result(graph));
    }
  describe(graph);
  TRY(cudaGraphConditionalHandleCreate(&handle, graph = fresh(), 1, 2));
  TRY(cudaGraphConditionalHandleCreate(&handle, graph, 1, cudaGraphCondAssignDefault));
  SHOW(result(graph));
  TRY(branch(graph, {}, handle, cudaGraphCondTypeWhile, 2));
  TRY(branch(graph, {}, handle, cudaGraphCondTypeIf, 3));
  TRY(branch(graph, {}, handle, cudaGraphCondTypeSwitch, 0));
  TRY(branch(graph, {}, 0, cudaGraphCondTypeWhile, 1));
  TRY(branch(graph, {}, handle, cudaGraphCondTypeWhile, 1));
  cudaGraph_t body = bodies[0];
  TRY(branch(graph, {}, handle, cudaGraphCondTypeWhile, 1));
  TRY(cudaStreamBeginCaptureToGraph(side, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  count_to<<<1, 1, 0, side>>>(handle, data, 7);
  TRY(cudaStreamEndCapture(side, nullptr));
  TRY(cudaGraphClone(&clone, graph));
  TRY(cudaGraphAddChildGraphNode(&node, fresh(), nullptr, 0, graph));
  TRY(cudaGraphInstantiate(&exec, graph));
  TRY(cudaGraphInstantiate(&second, graph));
  SHOW(result(exec)), SHOW(result(exec));
  cudaGraphExecDestroy(exec);
  cudaHostNodeParams function = {note, &calls};
  TRY(cudaGraphAddHostNode(&node, body, nullptr, 0, &function));
  SHOW(result(graph));

  // An inner loop's default is assigned once in each launch, or once in each turn of the outer loop.
  cudaGraphConditionalHandle inner;
  cudaGraphConditionalHandleCreate(&handle, graph = fresh(), 1, cudaGraphCondAssignDefault);
  branch(graph, {}, handle, cudaGraphCondTypeWhile, 1), body = bodies[0];
  TRY(cudaGraphConditionalHandleCreate(&inner, body, 1, cudaGraphCondAssignDefault));
  TRY(branch(body, {}, inner, cudaGraphCondTypeWhile, 1));
  cudaStreamBeginCaptureToGraph(side, body, &node, nullptr, 1, cudaStreamCaptureModeGlobal);
  count_to<<<1, 1, 0, side>>>(handle, data + 1, 4);
  cudaStreamEndCapture(side, nullptr);
  cudaStreamBeginCaptureToGraph(side, bodies[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
  count_to<<<1, 1, 0, side>>>(inner, data, 0);
  cudaStreamEndCapture(side, nullptr);
  SHOW(result(graph));
}

void captures() {
  cudaStreamCaptureStatus status;
  unsigned long long id;
  cudaGraph_t graph, ended;
  const cudaGraphNode_t* last;
  cudaEvent_t fork, outside;
  cudaEventCreate(&fork), cudaEventCreate(&outside);
  TRY(cudaStreamGetCaptureInfo(stream, &status, &id, &graph, &last, nullptr, &count)), SHOW(status);
  TRY(cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0, 0));
  TRY(cudaEventRecordWithFlags(outside, stream, cudaEventRecordExternal));
  TRY(cudaStreamWaitEvent(stream, outside, cudaEventWaitExternal));
  TRY(cudaStreamWaitEvent(stream, outside, 2));
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  TRY(cudaStreamGetCaptureInfo(stream, &status, &id, &graph, &last, nullptr, &count)), SHOW(status), SHOW(count);
  cudaMemsetAsync(other, 1, 16, stream);
  cudaEventRecord(fork, stream), cudaStreamWaitEvent(side, fork);
  add<<<1, 4, 0, stream>>>(data, 1);
  cudaMemcpyAsync(pinned, other, 16, cudaMemcpyDeviceToHost, side);
  cudaLaunchHostFunc(side, note, &calls);
  cudaEventRecord(fork, side), cudaStreamWaitEvent(stream, fork);
  TRY(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &last, nullptr, &count)), SHOW(count);
  TRY(cudaGraphAddKernelNode(&node, graph, last, count, kernel(twice, data, 0)));
  TRY(cudaStreamUpdateCaptureDependencies(stream, &node, nullptr, 1, 2));
  TRY(cudaStreamUpdateCaptureDependencies(stream, &node, nullptr, 1, cudaStreamSetCaptureDependencies));
  TRY(cudaEventRecordWithFlags(outside, stream, cudaEventRecordExternal));
  TRY(cudaStreamWaitEvent(stream, outside, cudaEventWaitExternal));
  TRY(cudaGraphDestroy(graph));
  TRY(cudaStreamEndCapture(stream, &ended)), SHOW(ended == graph);
  describe(graph);
  SHOW(result(graph));
  cudaGraphGetNodes(graph, nodes, &(count = 16));
  cudaMemsetParams filled;
  cudaKernelNodeParams launched;
  TRY(cudaGraphMemsetNodeGetParams(nodes[0], &filled)), SHOW(filled.value), SHOW(filled.elementSize), SHOW(filled.width), SHOW(filled.height);
  TRY(cudaGraphKernelNodeGetParams(nodes[1], &launched)), SHOW(launched.func == add);
  int more = 5;
  launched.kernelParams[1] = &more, TRY(cudaGraphKernelNodeSetParams(nodes[1], &launched)), SHOW(result(graph));

  graph = fresh(), step(graph, {}, kernel(add, other, 1)), step(graph, {}, kernel(add, data, 2));
  TRY(cudaStreamBeginCaptureToGraph(stream, graph, nodes, nullptr, 1, cudaStreamCaptureModeGlobal));
  TRY(cudaStreamBeginCaptureToGraph(stream, graph, &node, nullptr, 1, cudaStreamCaptureModeGlobal));
  twice<<<1, 4, 0, stream>>>(data, 0);
  TRY(cudaStreamEndCapture(stream, &ended)), SHOW(ended == graph), SHOW(result(graph));

  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph);
  step(graph, {}, kernel(add, other, 1));
  add<<<1, 4, 0, stream>>>(data, 1);
  TRY(cudaStreamEndCapture(stream, &ended));

  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  add<<<1, 4, 0, stream>>>(data, 1);
  cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0, cudaStreamSetCaptureDependencies);
  add<<<1, 4, 0, stream>>>(other, 1);
  TRY(cudaStreamEndCapture(stream, &ended));

  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t configuration = {1, 4, 0, stream, &overlap, 1};
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  add<<<1, 4, 0, stream>>>(data, 1);
  cudaLaunchKernelEx(&configuration, add, other, 1);
  cudaStreamEndCapture(stream, &graph);
  describe(graph);
  TRY(cudaGraphGetEdges(graph, nodes, ends, nullptr, &(count = 16)));
}

int main(int arguments, char** argv) {
  setbuf(stdout, nullptr);
  cudaMalloc(&data, 64), cudaMalloc(&other, 64), cudaMallocHost(&pinned, 64);
  cudaMemset(other, 0, 64), cudaDeviceSynchronize();
  cudaStreamCreate(&stream), cudaStreamCreate(&side);
  int at = 0;
  for (auto part : {structure, kinds, updates, memory, conditions, captures})
    if (arguments < 2 || argv[1][0] - '0' == at++) part();
}
