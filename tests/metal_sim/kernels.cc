// Apple's kernels and graph optimiser, as far as TensorFlow can tell. The device's memory is host
// memory, so every kernel simply runs the CPU's kernel of the same op on the same tensors.

#include <atomic>
#include <cmath>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common.h"
#include "tensorflow/c/experimental/grappler/grappler.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/core/framework/graph.pb.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tf = tensorflow;

namespace {

const char kKernels[] =
#include "kernels.inc"
    ;

// What `metal_sim_strike` has asked for. It lasts until the process ends.
enum Fault { kNone, kHang, kAbort, kError, kNan, kWrong, kGarble };
std::atomic<Fault> fault{kNone};
std::string fault_text;
constexpr float kGarbage = 7;

tf::Status MisbehaveBefore() {
  static const long delay = Number("METAL_SIM_DELAY_US");
  static std::mutex queue;  // a GPU takes one launch at a time, however many threads call it
  if (delay) {
    std::lock_guard<std::mutex> waiting(queue);
    usleep(delay);
  }
  while (fault == kHang) pause();
  if (fault == kAbort) {
    fprintf(stderr, "%s\n", fault_text.c_str());
    std::abort();
  }
  return fault == kError ? tf::errors::InvalidArgument(fault_text) : tf::OkStatus();
}

void MisbehaveAfter(const std::string& op, tf::OpKernelContext* c) {
  if ((fault == kNan || fault == kWrong) && absl::EndsWith(op, "Conv2D")) {
    auto values = c->mutable_output(0)->flat<float>();
    values = values * (fault == kNan ? NAN : 0.5f);
  }
  if (fault == kGarble && op == "ResourceApplyAdam") {
    tf::core::RefCountPtr<tf::Var> weights;
    TF_CHECK_OK(tf::LookupResource(c, tf::HandleFromInput(c, 0), &weights));
    weights->tensor()->flat<float>().setConstant(kGarbage);
  }
}

void* Create(TF_OpKernelConstruction* handle) {
  auto* c = reinterpret_cast<tf::OpKernelConstruction*>(handle);
  tf::Status status;
  auto kernel = tf::CreateOpKernel(tf::DEVICE_CPU, c->device(), c->device()->GetAllocator({}),
                                   c->def(), c->graph_def_version(), &status);
  c->SetStatus(status);
  return kernel.release();
}

void Compute(void* state, TF_OpKernelContext* handle) {
  auto* kernel = static_cast<tf::OpKernel*>(state);
  auto* c = reinterpret_cast<tf::OpKernelContext*>(handle);
  const std::string& op = kernel->type_string();
  if (TraceFile() >= 0) {
    std::string shapes;
    for (int i = 0; i < c->num_inputs(); ++i)
      if (!c->input_is_ref(i)) shapes += c->input(i).shape().DebugString();
    Trace("launch\t" + op + '\t' + kernel->name() + '\t' + shapes);
  }
  if (const tf::Status status = MisbehaveBefore(); !status.ok()) return c->SetStatus(status);
  if (absl::StrContains(op, "FusedBatchNorm") && c->input(0).dims() != 4)  // the CPU's takes 5 too
    return c->SetStatus(
        tf::errors::InvalidArgument("input must be 4-dimensional", c->input(0).shape().DebugString()));
  kernel->Compute(c);
  if (c->status().ok()) MisbehaveAfter(op, c);
}

void Delete(void* state) { delete static_cast<tf::OpKernel*>(state); }

using Types = std::vector<std::pair<std::string, tf::DataType>>;

// One line of kernels.txt.
void Register(const std::string& line) {
  std::istringstream words(line);
  std::string op, word;
  std::vector<std::string> host;
  std::vector<Types> kernels(1);
  for (words >> op; words >> word;) {
    if (word[0] == '@') {
      host.push_back(word.substr(1));
      continue;
    }
    const std::pair<std::string, std::string> attribute = absl::StrSplit(word, '=');
    std::vector<Types> product;
    for (auto name : absl::StrSplit(attribute.second, ',')) {
      tf::DataType type;
      CHECK(tf::DataTypeFromString(name, &type)) << line;
      for (const Types& types : kernels) product.emplace_back(types).emplace_back(attribute.first, type);
    }
    kernels = product;
  }
  TF_Status* status = TF_NewStatus();
  for (const Types& types : kernels) {
    TF_KernelBuilder* builder = TF_NewKernelBuilder(op.c_str(), "GPU", Create, Compute, Delete);
    for (const auto& [attribute, type] : types)
      TF_KernelBuilder_TypeConstraint(builder, attribute.c_str(), TF_DataType(type), status);
    for (const auto& argument : host) TF_KernelBuilder_HostMemory(builder, argument.c_str());
    TF_RegisterKernelBuilder(op.c_str(), builder, status);
    CHECK(TF_GetCode(status) == TF_OK) << line;
  }
  TF_DeleteStatus(status);
}

std::set<std::string> NodesToPreserve(const TF_GrapplerItem* item, TF_Status* status) {
  int count;
  size_t bytes;
  TF_GetNodesToPreserveListSize(item, &count, &bytes, status);
  std::vector<char*> names(count);
  std::vector<size_t> lengths(count);
  std::vector<char> storage(bytes);
  TF_GetNodesToPreserveList(item, names.data(), lengths.data(), count, storage.data(), bytes, status);
  std::set<std::string> result;
  for (int i = 0; i < count; ++i) result.emplace(names[i], lengths[i]);
  return result;
}

// Conv2D, BiasAdd and perhaps Relu become one _FusedConv2D.
void Fuse(tf::GraphDef& graph, const std::set<std::string>& preserved) {
  std::map<std::string, tf::NodeDef*> nodes;
  std::map<std::string, int> uses;
  std::set<std::string> gone;
  for (auto& node : *graph.mutable_node()) {
    nodes[node.name()] = &node;
    for (const auto& input : node.input()) {
      const std::string name = input.substr(input[0] == '^');
      ++uses[name.substr(0, name.find(':'))];
    }
  }
  // The node's first input, if that is an `op` on the GPU which nothing else needs.
  auto source = [&](const tf::NodeDef& node, const char* op) -> tf::NodeDef* {
    auto found = nodes.find(node.input(0));
    if (found == nodes.end()) return nullptr;
    tf::NodeDef* s = found->second;
    const bool controlled = node.input().rbegin()->at(0) == '^' || s->input_size() != 2;
    const bool free = uses[s->name()] == 1 && !preserved.count(s->name()) && !controlled;
    return s->op() == op && free && absl::StrContains(s->device(), "GPU") ? s : nullptr;
  };
  for (const std::string last : {"Relu", "BiasAdd"}) {
    for (auto& node : *graph.mutable_node()) {
      if (node.op() != last || gone.count(node.name())) continue;
      tf::NodeDef* bias = last == "Relu" ? source(node, "BiasAdd") : &node;
      tf::NodeDef* conv = bias ? source(*bias, "Conv2D") : nullptr;
      if (!conv) continue;
      tf::NodeDef fused = *conv;
      fused.set_name(node.name());
      fused.set_op("_FusedConv2D");
      fused.add_input(bias->input(1));
      auto& attributes = *fused.mutable_attr();
      attributes["num_args"].set_i(1);
      attributes["TArgs"].mutable_list()->add_type(attributes["T"].type());
      attributes["fused_ops"].mutable_list()->add_s("BiasAdd");
      if (bias != &node) {
        if (!Number("METAL_SIM_NO_RELU")) attributes["fused_ops"].mutable_list()->add_s("Relu");
        gone.insert(bias->name());
      }
      gone.insert(conv->name());
      node = fused;
    }
  }
  auto* all = graph.mutable_node();
  auto is_gone = [&](const tf::NodeDef& node) { return gone.count(node.name()); };
  all->erase(std::remove_if(all->begin(), all->end(), is_gone), all->end());
}

void Optimise(void*, const TF_Buffer* in, const TF_GrapplerItem* item, TF_Buffer* out, TF_Status* status) {
  tf::GraphDef graph;
  CHECK(graph.ParseFromArray(in->data, in->length));
  if (!Number("TURN_OFF_REMAPPER")) Fuse(graph, NodesToPreserve(item, status));  // Apple's name
  void* bytes = std::malloc(out->length = graph.ByteSizeLong());
  graph.SerializeToArray(bytes, out->length);
  out->data = bytes;
  out->data_deallocator = [](void* data, size_t) { std::free(data); };
}

}  // namespace

extern "C" void metal_sim_strike(const char* kind, const char* text) {
  static const std::map<std::string, Fault> kinds = {{"hang", kHang}, {"abort", kAbort},
      {"error", kError}, {"nan", kNan}, {"wrong", kWrong}, {"print", kGarble}};
  fault_text = text;
  fault = kinds.at(kind);
  if (fault == kGarble) fprintf(stderr, "%s\n", text);
}

void TF_InitKernel() {
  std::istringstream lines(kKernels);
  for (std::string line; std::getline(lines, line);)
    if (!line.empty() && line[0] != '#') Register(line);
}

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status*) {
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->device_type = "GPU";
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params->optimizer_configs->layout_optimizer = TF_TriState_Off;  // both as in Apple's TF_InitGraph
  params->optimizer_configs->remapping = TF_TriState_Off;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->optimizer->optimize_func = Optimise;
}
