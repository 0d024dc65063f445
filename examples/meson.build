dataset_dep = declare_dependency(
  link_with: static_library(
    'dataset',
    'fashion_mnist/dataset.cc',
    'fashion_mnist/idx_file.cc',
    dependencies: [tarry_dep, fmt, dependency('zlib')],
  ),
  dependencies: [tarry_dep, fmt],
)

train_example = executable('train', 'fashion_mnist/train.cc', dependencies: [dataset_dep, cli11])

gpt2_example = executable(
  'gpt2',
  'gpt2/main.cc',
  'gpt2/model.cc',
  'gpt2/text_file.cc',
  dependencies: [tarry_dep, cli11, fmt, json],
)
